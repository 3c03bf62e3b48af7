use std::io::Read;

use flate2::{Compression, GzBuilder};

use super::*;

fn ids() -> Schema {
    table(&[("id", Type::Int32)])
}

fn zstd(content: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(content.as_ref(), 1).unwrap()
}

#[test]
fn every_member_and_frame_is_read() {
    let skipped_frame = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    for parts in [vec![gzip("id\n1\n"), gzip("2\n")], vec![skipped_frame, zstd("id\n1\n"), zstd("2\n")]] {
        assert_eq!(read(parts.concat(), &ids(), plain()).unwrap(), ["1", "2"]);
    }
    refused(read([gzip("id\n1\n"), gzip("id\n2\n")].concat(), &ids(), plain()), &["repeats the header"]);
}

#[test]
fn a_file_that_is_cut_anywhere_or_has_more_after_it_is_refused() {
    for (whole, name) in [(gzip("id\n1\n22\n333\n"), "gzip"), (zstd("id\n1\n22\n333\n"), "zstd")] {
        for damaged in (4..whole.len()).map(|end| whole[..end].to_vec()).chain([[&whole[..], b"4\n"].concat()]) {
            let error = read(damaged, &ids(), plain()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains(&format!("not a whole {name} file")), "{error}");
        }
    }
    refused(read_files(&[("a.csv.gz", "")], &append_to(&ids()), plain()), &["a.csv.gz", "no bytes"]);
    refused(read(gzip(gzip("id\n1\n")), &ids(), plain()), &["twice"]);
    refused(read(gzip([&[b'a'; 257][..], b"ustar\0"].concat()), &ids(), plain()), &["tar archive"]);
}

#[test]
fn the_name_inside_the_ending_tells_the_format() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys.JSONL.gz");
    std::fs::write(&path, gzip("\"a\\u0062\"\n")).unwrap();
    let (input, codes) = (Input::files([path], plain()), table(&[("code", Type::Varchar)]));
    assert_eq!(keys_of(input, &codes, "code", Zone::UTC, &Notes::default()).unwrap().read, 1);
}

#[test]
fn expansion_past_the_limit_is_refused_before_any_row_is_parsed() {
    // The line above the header would be refused if it were reached.
    let titled = [zstd("7\nid\n"), zstd("1\n".repeat(1 << 19)).repeat(48)].concat();
    refused(read(titled, &ids(), plain()), &["max_expansion"]);
    let bomb = [zstd("id\nx\n"), zstd(vec![b'\n'; 1 << 20]).repeat(48)].concat();
    refused(read(&bomb, &ids(), plain()), &["200 times its size", "`ReadOptions::max_expansion`"]);
    refused(read(&bomb, &ids(), plain().max_expansion(1_000_000)), &["line 2", "'x'"]);
}

#[test]
fn compression_does_not_count_in_the_fingerprint() {
    let mut later = Vec::new();
    GzBuilder::new().mtime(99).read(&b"id\n1\n"[..], Compression::best()).read_to_end(&mut later).unwrap();
    let digests = [b"id\n1\n".to_vec(), gzip("id\n1\n"), later, zstd("id\n1\n"), gzip("id\n2\n")].map(|bytes| {
        let file = file(bytes);
        block_on(Input::files([file.path()], plain()).fingerprint()).unwrap()
    });
    assert_eq!(digests.map(|digest| digest == digests[0]), [true, true, true, true, false]);
}
