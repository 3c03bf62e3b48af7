//! The real cloud clients, with explicit credentials, against a scripted server on loopback.

use lakecull_core::ErrorKind;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use crate::Storage;

/// Valid as base64, which Azure requires of a key.
const SECRET: &str = "aHVudGVyMmh1bnRlcjIh";
const SILENCE: (&str, &str) = ("", "");
const FOUR_BYTES: (&str, &str) = ("206 Partial Content", "abcd");

/// A location in each cloud of this build, and a storage that finds it at `endpoint`.
fn clouds(endpoint: &str) -> Vec<(Storage, &'static str)> {
    let account = format!(
        r#"{{"gcs_base_url":"{endpoint}","disable_oauth":true,"client_email":"","private_key":"","private_key_id":""}}"#
    );
    let s3 = [("endpoint", endpoint), ("access_key_id", "id"), ("secret_access_key", SECRET)];
    let gcs = [("base_url", endpoint), ("service_account_key", &account), ("allow_http", "true")];
    let gcs_token = [("base_url", endpoint), ("google_bearer_token", SECRET), ("allow_http", "true")];
    let azure = [("endpoint", endpoint), ("account_name", "me"), ("account_key", SECRET)];
    let clouds = [
        (cfg!(feature = "s3"), "s3a://box/50% #?é", s3),
        (cfg!(feature = "gcs"), "gs://box/50% #?é", gcs),
        (cfg!(feature = "gcs"), "gcs://box/50% #?é", gcs_token),
        (cfg!(feature = "azure"), "az://box/50% #?é", azure),
        (cfg!(feature = "azure"), "az://me.blob.core.windows.net/box/50% #?é", azure),
    ];
    let configure = |(_, location, options): (bool, &'static str, [(&str, &str); 3])| {
        let storage = Storage::default();
        let options = options.into_iter().chain([("timeout", "500ms")]).map(|(key, value)| (key.into(), value.into()));
        storage.configure(location, &options.collect::<Vec<_>>()).unwrap();
        (storage, location)
    };
    clouds.into_iter().filter(|(enabled, ..)| *enabled).map(configure).collect()
}

/// Gives each cloud in turn the scripted replies, and yields the request lines.
async fn serve(script: &[(&'static str, &'static str)]) -> (Vec<(Storage, &'static str)>, JoinHandle<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let clouds = clouds(&format!("http://{}", listener.local_addr().unwrap()));
    let replies = script.repeat(clouds.len());
    let server = tokio::spawn(async move {
        let (mut requests, mut unanswered) = (Vec::new(), Vec::new());
        for (status, body) in replies {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            requests.push(lines.next_line().await.unwrap().unwrap());
            while lines.next_line().await.unwrap().is_some_and(|header| !header.is_empty()) {}
            if (status, body) == SILENCE {
                unanswered.push(lines);
                continue;
            }
            let reply = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nETag: \"1\"\r\nContent-Range: bytes 0-3/4\r\n\
                 Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
        }
        requests
    });
    (clouds, server)
}

#[tokio::test]
async fn throttling_and_timeouts_are_retried_with_nothing_but_gets() {
    let (clouds, server) = serve(&[("503 Slow Down", ""), ("429 Too Many Requests", ""), SILENCE, FOUR_BYTES]).await;
    for (storage, location) in clouds {
        assert_eq!(storage.read_ranges(location, &[0..1, 2..4]).await.unwrap(), ["a", "cd"]);
    }
    for request in server.await.unwrap() {
        assert_eq!(request, "GET /box/50%25%20%23%3F%C3%A9 HTTP/1.1");
    }
}

#[tokio::test]
async fn replies_are_sorted_by_remedy_and_keep_no_secret() {
    let (clouds, _server) = serve(&[
        ("404 Not Found", ""),
        ("404 Not Found", "<Error><Code>NoSuchBucket</Code></Error>"),
        ("416 Range Not Satisfiable", ""),
        ("403 Forbidden", "<Error><Code>InvalidToken</Code><Token-0>aHVudGVyMmh1bnRlcjIh</Token-0></Error>"),
    ])
    .await;
    for (storage, location) in clouds {
        for (kind, words) in [
            (ErrorKind::NotFound, "does not exist"),
            (ErrorKind::Unavailable, "NoSuchBucket"),
            (ErrorKind::Corrupt, "truncated"),
            (ErrorKind::Unavailable, "InvalidToken; check the credentials"),
        ] {
            let error = storage.read_ranges(location, &[0..1, 2..4]).await.unwrap_err();
            assert_eq!(error.kind(), kind, "{error}");
            assert!(error.to_string().contains(location) && error.to_string().contains(words), "{error}");
            assert!(!format!("{error:?} {storage:?}").contains(SECRET));
        }
    }
}

#[test]
fn an_unknown_option_is_refused_without_its_value() {
    for (storage, location) in clouds("http://127.0.0.1:1") {
        let error = storage.configure(location, &[("secrett".into(), SECRET.into())]).unwrap_err().to_string();
        assert!(error.contains("secrett") && !error.contains(SECRET));
    }
}
