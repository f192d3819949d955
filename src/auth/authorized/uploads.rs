//! Resumable uploads, each of which belongs to the caller who began it. An administrator of its
//! path may also see and end a multipart upload.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, future::ready, stream::BoxStream};
use uuid::Uuid;

use super::Authorized;
use crate::{
    ByteStream, Conditions, Error, ErrorKind, Expected, Path, Result, Written,
    api::{Completion, PartOptions, Upload, UploadKind, UploadOptions, UploadedPart, Uploads},
    auth::Rights,
};

#[async_trait]
impl Uploads for Authorized {
    async fn begin_upload(&self, path: &Path, options: UploadOptions) -> Result<Upload> {
        if options.kind == UploadKind::Partial {
            return self.begin_partial(options).await;
        }
        self.begin_at(path, options).await
    }

    /// The upload as its maker sees it.
    async fn upload(&self, id: Uuid) -> Result<Upload> {
        let upload = self.run_upload_call(&Path::root(), self.files.upload(id)).await?;
        match (upload.maker.as_deref(), self.principal.caller.identity.as_deref()) {
            _ if self.may_see_upload(&upload) => Ok(upload),
            // Many clients send credentials only once they are challenged.
            (_, None) => Err(Error::new(ErrorKind::Denied, "this upload is not anonymous")),
            _ => Err(Upload::missing()),
        }
    }

    async fn extend_upload(&self, id: Uuid, body: ByteStream, part: PartOptions) -> Result<Upload> {
        let path = self.upload(id).await?.path;
        self.require(&path, Rights::UPLOAD)?;
        match self.files.extend_upload(id, body, part).await {
            // It speaks only of offsets, which a link's visitor needs to know.
            Err(error) if error.kind() == ErrorKind::Conflict => Err(error),
            outcome => self.run_upload_call(&path, ready(outcome)).await,
        }
    }

    async fn finish_upload(&self, id: Uuid, _: Conditions) -> Result<Upload> {
        let path = self.upload(id).await?.path;
        let conditions = self.authorize_publishing(&path, Conditions::default()).await?;
        self.run_upload_call(&path, self.files.finish_upload(id, conditions)).await
    }

    async fn end_upload(&self, id: Uuid) -> Result<()> {
        let Upload { path, .. } = self.upload(id).await?;
        // Its maker may end it even after losing the grant, but not by a token that never had that.
        let limit = self.principal.token().and_then(|token| token.limit.as_ref());
        if limit.is_some_and(|it| !it.at(&path).include(Rights::UPLOAD)) {
            return Err(self.denied(&path, Rights::UPLOAD));
        }
        self.run_write(&path, self.files.end_upload(id)).await
    }

    async fn put_part(
        &self,
        id: Uuid,
        number: u32,
        body: ByteStream,
        expected: Expected,
    ) -> Result<UploadedPart> {
        let path = self.upload(id).await?.path;
        self.require(&path, Rights::UPLOAD)?;
        let body = self.recheck_after_body(body, &path, Rights::UPLOAD);
        self.run_write(&path, self.files.put_part(id, number, body, expected)).await
    }

    async fn uploaded_parts(
        &self,
        id: Uuid,
        after: u32,
        limit: usize,
    ) -> Result<Vec<UploadedPart>> {
        let path = self.upload(id).await?.path;
        self.require(&path, Rights::UPLOAD)?;
        self.run_write(&path, self.files.uploaded_parts(id, after, limit)).await
    }

    async fn complete_upload(&self, id: Uuid, mut completion: Completion) -> Result<Written> {
        let path = self.upload(id).await?.path;
        completion.conditions = self.authorize_publishing(&path, completion.conditions).await?;
        Ok(self
            .show_written(self.run_write(&path, self.files.complete_upload(id, completion)).await?))
    }

    async fn multipart_uploads(&self, folder: &Path) -> Result<BoxStream<'static, Result<Upload>>> {
        if !self.principal.caller.reaches(folder) {
            return Err(self.denied(folder, Rights::UPLOAD));
        }
        let all =
            self.run_read(folder, self.files.multipart_uploads(&self.real_path(folder))).await?;
        let this = self.clone();
        let shown = all.try_filter_map(move |upload| {
            let upload = Upload { path: this.visible_path(upload.path), ..upload };
            // Guests go by one name, and only an upload's id keeps it from the others.
            let is_shown = this.is_identified() && this.may(&upload.path, Rights::UPLOAD);
            ready(Ok(Some(upload).filter(|it| is_shown && this.may_see_upload(it))))
        });
        Ok(shown.boxed())
    }
}

impl Authorized {
    async fn begin_at(&self, path: &Path, mut options: UploadOptions) -> Result<Upload> {
        self.authorize_addition(path, &mut options.file.conditions)?;
        self.run_upload_call(path, self.files.begin_upload(&self.real_path(path), options)).await
    }

    /// It names no path, so it must fit in one of the places where the caller may add files.
    async fn begin_partial(&self, options: UploadOptions) -> Result<Upload> {
        let mut outcome = Err(self.denied(&Path::root(), Rights::UPLOAD));
        let holdings = self.principal.caller.grants.0.iter();
        for holding in holdings.filter(|it| it.rights.include(Rights::UPLOAD)) {
            let path = holding.root.join(&Uuid::new_v4().to_string())?;
            outcome = self.begin_at(&path, options.clone()).await;
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::QuotaExceeded) {
                break;
            }
        }
        outcome
    }

    fn may_see_upload(&self, upload: &Upload) -> bool {
        upload.maker == self.principal.caller.identity
            || upload.kind == UploadKind::Multipart && self.may(&upload.path, Rights::ADMIN)
    }

    /// A part may take hours, so the rights are those that the caller has by now.
    async fn authorize_publishing(
        &self,
        path: &Path,
        mut conditions: Conditions,
    ) -> Result<Conditions> {
        let caller = self.principal.current_if_bound().await?;
        let mut current = self.clone();
        current.principal.caller = caller.ok_or_else(|| self.denied(path, Rights::UPLOAD))?;
        current.authorize_addition(path, &mut conditions).map(|_| conditions)
    }

    async fn run_upload_call(
        &self,
        path: &Path,
        call: impl Future<Output = Result<Upload>>,
    ) -> Result<Upload> {
        match self.run_write(path, call).await {
            Ok(upload) => Ok(Upload { path: self.visible_path(upload.path), ..upload }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Upload::missing()),
            Err(error) => Err(error),
        }
    }
}
