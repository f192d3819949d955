//! The request line, `Host`, and where a body ends.

use tokio::io::AsyncReadExt;

use crate::harness::{Case, Reply, Site, Wire};

pub fn cases() -> Vec<Case> {
    cases![
        a_pipelined_fragment_is_refused_and_its_neighbours_are_not,
        a_fragment_is_refused_over_http_2,
        a_body_without_a_length_empties_nothing,
        a_request_names_one_host,
    ]
}

async fn raw(site: &Site, request: &str) -> Reply {
    let mut wire = site.connect().await;
    wire.send(request).await;
    wire.reply().await
}

async fn a_pipelined_fragment_is_refused_and_its_neighbours_are_not(site: Site) {
    site.create("/p/%23draft%23?parents", "kept").await;
    let head =
        |method, path| format!("{method} {} HTTP/1.1\r\nHost: localhost\r\n", site.href(path));
    let careless = head("DELETE", "/p/#draft#") + "\r\n";
    let size = careless.len();
    let requests = [
        (201, format!("{}Content-Length: {size}\r\n\r\n{careless}", head("PUT", "/p/a"))),
        (400, careless.clone()),
        (
            201,
            format!(
                "{}Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{careless}\r\n0\r\n\r\n",
                head("PUT", "/p/b")
            ),
        ),
        (400, format!("\r\n{}\r\n", head("DELETE", "/p/?#"))),
        (201, head("PUT", "/p/empty") + "\r\n"),
        (200, head("GET", "/p/") + "\r\n"),
        (400, format!("{}Content-Length: 1\r\n\r\nx", head("PUT", "/p/a#b"))),
    ];
    let mut wire = site.connect().await;
    wire.send(requests.iter().map(|(_, text)| &**text).collect::<String>()).await;
    for (status, _) in requests {
        wire.reply().await.expect(status);
    }
    assert_eq!(site.names("/p/").await, ["#draft#", "a", "b", "empty"]);
    assert_eq!(site.read("/p/a").await, careless);
}

/// HTTP/2 by hand, since no library would send a fragment.
struct Streams {
    wire: Wire,
    next: u32,
}

impl Streams {
    async fn open(site: &Site) -> Self {
        let mut streams = Self { wire: site.connect().await, next: 1 };
        streams.wire.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await;
        streams
    }

    /// Gives the status, which must be one that HPACK's static table has.
    async fn ask(&mut self, method: &str, path: &str) -> u16 {
        let mut coded = Vec::new();
        httlib_huffman::encode(path.as_bytes(), &mut coded).unwrap();
        let lengths = [[method.len() as u8], [0x80 | coded.len() as u8]];
        let block = [
            b"\x02",
            &lengths[0][..],
            method.as_bytes(),
            b"\x86\x01\x09localhost\x44",
            &lengths[1],
            &coded,
        ];
        let (block, id) = (block.concat(), self.next.to_be_bytes());
        self.next += 2;
        self.wire.send([&[0, 0, block.len() as u8, 0x1, 0x5], &id[..], &block].concat()).await;
        loop {
            let mut head = [0; 9];
            self.wire.stream.read_exact(&mut head).await.unwrap();
            let mut payload = vec![0; usize::from(u16::from_be_bytes([head[1], head[2]]))];
            self.wire.stream.read_exact(&mut payload).await.unwrap();
            if head[3] == 0x1 && head[5..] == id {
                return [200, 204, 206, 304, 400, 404, 500][usize::from(payload[0] - 0x88)];
            }
        }
    }
}

async fn a_fragment_is_refused_over_http_2(site: Site) {
    site.create("/p/%23draft%23?parents", "kept").await;
    let mut streams = Streams::open(&site).await;
    assert_eq!(streams.ask("GET", &site.href("/p/")).await, 200);
    assert_eq!(streams.ask("DELETE", &site.href("/p/#draft#")).await, 400);
    let hdfs = site.webhdfs();
    let careless = hdfs.href("/p?op=DELETE&recursive=true#x");
    assert_eq!(Streams::open(&hdfs).await.ask("DELETE", &careless).await, 400);
    assert_eq!(site.read("/p/%23draft%23").await, "kept");
    assert_eq!(streams.ask("DELETE", &site.href("/p/")).await, 204);
}

async fn a_body_without_a_length_empties_nothing(site: Site) {
    site.create("/f", "kept").await;
    let (before, hdfs) = (site.snapshot().await, site.webhdfs());
    for (port, method, path) in [
        (&site, "PUT", "/f"),
        (&site, "PUT", "/new/f?parents"),
        (&site, "POST", "/f?append"),
        (&hdfs, "PUT", "/f?op=CREATE&overwrite=true&data=true"),
        (&hdfs, "POST", "/f?op=APPEND&data=true"),
    ] {
        for rest in [
            "1.0\r\n\r\nnew content",
            "1.0\r\n\r\n",
            "1.1\r\nHost: localhost\r\n\r\nnew content",
            "1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n\r\n",
        ] {
            raw(port, &format!("{method} {} HTTP/{rest}", port.href(path))).await.expect(411);
        }
    }
    assert_eq!(site.snapshot().await, before);
    // As nginx passes them on.
    raw(&site, &format!("MKCOL {} HTTP/1.0\r\n\r\n", site.href("/d"))).await.expect(201);
    let empty = format!("PUT {} HTTP/1.0\r\nContent-Length: 0\r\n\r\n", site.href("/f"));
    raw(&site, &empty).await.expect(204);
}

async fn a_request_names_one_host(site: Site) {
    site.create("/f", "kept").await;
    for (port, path) in [(site.clone(), "/f"), (site.webhdfs(), "/f?op=DELETE")] {
        for (hosts, cause) in [
            ("", "missing"),
            ("Host: localhost\r\nHost: other.example\r\n", "more than once"),
            ("Host: localhost\r\nHost: localhost\r\n", "more than once"),
            ("Host: localhost, other.example\r\n", "malformed"),
            ("Host: other.example@localhost\r\n", "malformed"),
            ("Host: localhost:http\r\n", "malformed"),
            ("Host:\r\n", "malformed"),
        ] {
            let request = format!("DELETE {} HTTP/1.1\r\n{hosts}\r\n", port.href(path));
            assert!(raw(&port, &request).await.expect(400).text().contains(cause), "{hosts}");
        }
    }
    let old = format!("GET {} HTTP/1.0\r\n\r\n", site.href("/f"));
    assert_eq!(raw(&site, &old).await.expect(200).body, "kept");
}
