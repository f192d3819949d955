import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.net.URI;
import java.util.UUID;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.contract.AbstractContractBulkDeleteTest;
import org.apache.hadoop.fs.contract.AbstractContractContentSummaryTest;
import org.apache.hadoop.fs.contract.AbstractContractCreateTest;
import org.apache.hadoop.fs.contract.AbstractContractDeleteTest;
import org.apache.hadoop.fs.contract.AbstractContractEtagTest;
import org.apache.hadoop.fs.contract.AbstractContractGetFileStatusTest;
import org.apache.hadoop.fs.contract.AbstractContractMkdirTest;
import org.apache.hadoop.fs.contract.AbstractContractOpenTest;
import org.apache.hadoop.fs.contract.AbstractContractRenameTest;
import org.apache.hadoop.fs.contract.AbstractContractRootDirectoryTest;
import org.apache.hadoop.fs.contract.AbstractContractSeekTest;
import org.apache.hadoop.fs.contract.AbstractContractUnbufferTest;
import org.apache.hadoop.fs.contract.AbstractFSContract;
import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.Test;

/** What S3A promises on any S3 store, and Hadoop's suites that hold it to that. */
final class S3Contract extends AbstractFSContract {
  /** Few, since the suite makes as many files. */
  private static final int DELETES_PER_REQUEST = 20;

  private static final String[] PROMISES = {
    "create-visibility-delayed",
    "is-blobstore",
    "is-case-sensitive",
    "rejects-seek-past-eof",
    "rename-creates-dest-dirs",
    "rename-remove-dest-if-empty-dir",
    "supports-getfilestatus",
    "supports-positioned-readable",
    "supports-seek",
    "supports-seek-on-closed-file",
    "supports-strict-exceptions",
    "supports-unbuffer",
    "test.root-tests-enabled",
  };

  private final String bucket;

  /** Deleted folders stay for their history, and would slow each later listing of a shared one. */
  private final Path folder = new Path("/" + UUID.randomUUID());

  S3Contract(Configuration conf) {
    this(conf, System.getProperty("bucket"));
  }

  S3Contract(Configuration conf, String bucket) {
    super(conf);
    this.bucket = bucket;
    for (String promise : PROMISES) {
      conf.setBoolean(getConfKey(promise), true);
    }
    conf.setInt(getConfKey("test.random-seek-count"), 10);
    conf.setInt("fs.s3a.bulk.delete.page.size", DELETES_PER_REQUEST);
    conf.set("fs.s3a.endpoint", System.getProperty("endpoint"));
    conf.set("hadoop.tmp.dir", System.getProperty("user.dir"));
  }

  @Override
  public FileSystem getTestFileSystem() throws IOException {
    return FileSystem.get(URI.create("s3a://" + bucket), getConf());
  }

  @Override
  public String getScheme() {
    return "s3a";
  }

  @Override
  public Path getTestPath() {
    return folder;
  }

  static class BulkDelete extends AbstractContractBulkDeleteTest {
    @Test
    @Disabled("S3A deletes keys, and does not ask whether they are folders")
    @Override
    public void testBulkDeleteParentDirectoryWithDirectories() {}

    @Test
    @Disabled("S3A deletes keys, and does not ask whether they are folders")
    @Override
    public void testBulkDeleteParentDirectoryWithFiles() {}

    @Override
    protected int getExpectedPageSize() {
      return DELETES_PER_REQUEST;
    }

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class ContentSummary extends AbstractContractContentSummaryTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class Create extends AbstractContractCreateTest {
    /** Amazon allows it, so S3A has no exception of the kind that the suite expects. */
    @Test
    @Override
    public void testCreateFileUnderFile() {
      assertThatThrownBy(super::testCreateFileUnderFile).hasMessageContaining("ObjectParentIsFile");
    }

    @Test
    @Override
    public void testCreateUnderFileSubdir() {
      assertThatThrownBy(super::testCreateUnderFileSubdir)
          .hasMessageContaining("ObjectParentIsFile");
    }

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class Delete extends AbstractContractDeleteTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class Etag extends AbstractContractEtagTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class GetFileStatus extends AbstractContractGetFileStatusTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class Mkdir extends AbstractContractMkdirTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class Open extends AbstractContractOpenTest {
    /** S3A says so of every file. */
    @Override
    protected boolean areZeroByteFilesEncrypted() {
      return true;
    }

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class Rename extends AbstractContractRenameTest {
    @Test
    @Disabled("S3A refuses to rename into a folder that is not empty")
    @Override
    public void testRenameDirIntoExistingDir() {}

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class RootDirectory extends AbstractContractRootDirectoryTest {
    @Test
    @Disabled("S3A answers false for the root, and does not throw")
    @Override
    public void testRmNonEmptyRootDirNonRecursive() {}

    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf, System.getProperty("bucket") + "-root");
    }
  }

  static class Seek extends AbstractContractSeekTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }

  static class Unbuffer extends AbstractContractUnbufferTest {
    @Override
    protected AbstractFSContract createContract(Configuration conf) {
      return new S3Contract(conf);
    }
  }
}
