use arrow::array::{ArrayRef, Float64Array, Int32Array, TimestampMicrosecondArray};

use super::*;

fn users() -> Schema {
    table(&[("id", Type::Int64), ("code", Type::Varchar), ("day", Type::Date)])
}

fn keys_with(content: impl AsRef<[u8]>, on: &str, options: ReadOptions) -> Result<Vec<String>> {
    let file = file(content);
    let input = Input::files([file.path()], options);
    let target = Target::for_keys(&users(), &KeyName::parse_list(on)?, Zone::UTC, input.options, Notes::default())?;
    let fields = target.fields.clone();
    let chunks: Vec<Chunk> = block_on(input.origin.chunks(target).try_collect())?;
    Ok(chunks.iter().flat_map(|chunk| shown(&fields, &chunk.columns)).collect())
}

fn keys(content: impl AsRef<[u8]>, on: &str) -> Result<Vec<String>> {
    keys_with(content, on, plain())
}

#[test]
fn files_as_people_save_them_give_the_clean_files_keys() {
    let saved: [&[u8]; 17] = [
        "id,code\n1,007\n2,Zoë\n".as_bytes(),
        "\u{feff}id,code\r\n1,007\r\n2,Zoë".as_bytes(),
        "id,code\r1,007\r2,Zoë\r".as_bytes(),
        &utf16("\u{feff}id\tcode\r\n1\t007\r\n2\tZoë\r\n"),
        "id;code\r\n1;007\r\n2;Zoë\r\n".as_bytes(),
        "sep=:\nid:code\n1:007\n2:Zoë\n".as_bytes(),
        "\"id\",\"code\"\n\"1\",\"007\"\n\"2\",\"Zoë\"\n".as_bytes(),
        "\n\nid,code\n\n1,007\n   \n2,Zoë\n,\n,\n".as_bytes(),
        "Leavers, March\n\nid,code\n1,007\n2,Zoë\n".as_bytes(),
        "\"Leavers\" of March;\nExported;2024-03-31\nid;code\n1;007\n2;Zoë\n".as_bytes(),
        " ID ,Code \n1,007\n2,Zoë\n".as_bytes(),
        "note,code,id\n\"a, \"\"b\"\"\nc\",007,1\n,Zoë,2\n".as_bytes(),
        "id, code\n1, 007\n2, \"Zoë\" \n".as_bytes(),
        "id|code|\n1|007|\n2.0|Zoë|\n".as_bytes(),
        "1,007\n2,Zoë\n".as_bytes(),
        "{\"id\": 1, \"code\": \"007\"}\n\n{\"CODE\": \"Zo\\u00eb\", \"id\": \"2\", \"x\": [1]}".as_bytes(),
        &utf16("\u{feff}{\"id\": 1, \"code\": \"007\"}\r\n{\"id\": 2, \"code\": \"Zoë\"}\r\n"),
    ];
    for content in saved {
        assert_eq!(keys(content, "id, code").unwrap(), ["1|007", "2|Zoë"], "{}", String::from_utf8_lossy(content));
    }
}

#[test]
fn a_first_line_that_can_only_be_a_key_is_one() {
    assert_eq!(keys("007\n8\n", "id").unwrap(), ["7", "8"]);
    assert_eq!(keys("007\n8\n", "code").unwrap(), ["007", "8"]);
    assert_eq!(keys("a@example.com\nbob\n", "code").unwrap(), ["a@example.com", "bob"]);
    assert_eq!(keys("u-9\nu-10\n", "code").unwrap(), ["u-9", "u-10"]);
    assert_eq!(keys("PAR1\nPAR2\n", "code").unwrap(), ["PAR1", "PAR2"]);
}

#[test]
fn a_first_line_that_may_be_a_header_needs_an_option() {
    refused(keys("ann\nbob\n", "code"), &["line 1", "'ann'", "header(false)", "ann=code"]);
    refused(keys("address1\nbob\n", "code"), &["line 1", "header(false)"]);
    assert_eq!(keys_with("ann\nbob\n", "code", plain().header(false)).unwrap(), ["ann", "bob"]);
    assert_eq!(keys("ann\nbob\n", "ann=code").unwrap(), ["bob"]);
    assert_eq!(keys_with("code\nbob\n", "code", plain().header(false)).unwrap(), ["code", "bob"]);
}

#[test]
fn a_key_column_with_another_name_is_an_error_that_gives_the_option() {
    refused(keys("uid\n1\n", "id"), &["line 1", "uid=id"]);
    refused(keys("User No,code\n1,a\n", "id,code"), &["no key column \"id\"", r#"parse_list("\"User No\"=id")"#]);
    refused(keys("{\"id\": 1}\n{\"uid\": 2}\n", "id"), &["line 2", "uid=id"]);
    assert_eq!(keys("User No,code\n1,a\n", "user_no=id").unwrap(), ["1"]);
}

#[test]
fn keys_above_a_line_that_spells_the_columns_name_are_not_taken_for_a_title() {
    refused(keys("ann\ncode\nbob\n", "code"), &["line 1", "'ann'", "skip_rows(1)", "header(false)"]);
    refused(keys("5\n\nid\n6\n", "id"), &["line 1", "'5'", "skip_rows(2)"]);
    refused(keys("a@x\nb@x\n\ncode\nc@x\n", "code"), &["line 1", "'a@x'", "skip_rows(3)"]);
    refused(keys("5\n6\nid,note\n17,x\n", "id"), &["line 1", "'5'", "skip_rows(2)"]);
    assert_eq!(keys_with("ann\ncode\nbob\n", "code", plain().skip_rows(1)).unwrap(), ["bob"]);
    assert_eq!(keys("Accounts to close\ncode\nu-17\n", "code").unwrap(), ["u-17"]);
    assert_eq!(keys("Accounts to close,\n,\ncode,note\nbob,x\n", "code").unwrap(), ["bob"]);
    assert_eq!(keys("# Exported: today\ncode\nbob b\n", "code").unwrap(), ["bob b"]);
}

#[test]
fn a_title_cannot_hold_keys() {
    let titled = [
        ("Mary Ann\ncode\nBob\n", "code"),
        ("Mary Ann\n\ncode\nBob\n", "code"),
        ("ann\nbob\n\ncode,note\ncy,x\n", "code"),
        ("Mary Ann,left\n\ncode,note\ncy,x\n", "code"),
        ("Mary Ann,\ncode,note\ncy,x\n", "code"),
        ("Ann Lee <a@x.org>\n\ncode\nb@x.org\n", "code"),
        ("#17\ncode\nu-18\n", "code"),
        ("Also these,5\n\nid,note\n17,x\n", "id"),
        ("John Smith\n\ncode,c\nAnn Lee,y\n", "code"),
        ("john smith\n\ncode,c\nann lee,y\n", "code"),
        ("Mary Ann\n\ncode,c\nBob,y\n", "code"),
        ("John Smith\ncode\nu1\nu2\n", "code"),
        ("#12 A\ncode\nb\n", "code"),
        ("1;2;3\nid\n4\n", "id"),
        ("1 2 3\nid\n4\n", "id"),
        ("-5\nid\n17\n", "id"),
        ("31 Jan 2024\n\nday,note\n2024-02-01,x\n", "day"),
    ];
    for (content, on) in titled {
        refused(keys(content, on), &["line 1", "title or data", "skip_rows"]);
    }
}

#[test]
fn a_value_that_spells_the_key_column_is_no_second_header() {
    assert_eq!(keys("id,state\n1,ID\n2,WA\n", "id").unwrap(), ["1", "2"]);
}

#[test]
fn a_title_that_mentions_the_key_column_is_not_taken_for_the_header() {
    let content = "Sorted by,code\ncode,manager\nann,bob\n";
    refused(keys(content, "code"), &["line 2", "skip_rows(1)", "skip_rows(0)"]);
    assert_eq!(keys_with(content, "code", plain().skip_rows(1)).unwrap(), ["ann"]);
    assert_eq!(keys_with(content, "code", plain().skip_rows(0)).unwrap(), ["manager", "bob"]);
}

#[test]
fn what_is_passed_over_is_noted() {
    let (_folder, input) = files(&[("a", "Leavers of March\n\ncode\na1\n"), ("b", "")], plain());
    let notes = Notes::default();
    keys_of(input, &users(), "code", Zone::UTC, &notes).unwrap();
    let notes = notes.take().join("\n");
    for part in ["line 1: passed over 'Leavers of March'", "b has no rows"] {
        assert!(notes.contains(part), "{notes}");
    }
}

#[test]
fn a_key_with_a_character_that_is_hard_to_see_needs_quotes_or_an_option() {
    refused(keys("code\nZoe\u{308}\n", "code"), &["line 2", "U+0308", "trim(false)"]);
    assert_eq!(keys("code\n\"a\u{a0}b\"\n", "code").unwrap(), ["a\u{a0}b"]);
    assert_eq!(keys_with("code\na\u{a0}b\n", "code", plain().trim(false)).unwrap(), ["a\u{a0}b"]);
}

#[test]
fn lines_that_are_no_keys_are_refused() {
    refused(keys("code\na\ncode\nb\n", "code"), &["line 3", "repeats the header"]);
    refused(keys("name,id\na,1\nTotal,1\n", "id"), &["line 3", "totals"]);
    refused(keys("id,code\n1,a\n2", "id"), &["line 3", "cut short"]);
    refused(keys("code\nSmith, J\n", "code"), &["line 2", "InputFormat::Lines"]);
    refused(keys("1,2\n3,4\n", "id"), &["line 1", "1=id"]);
    refused(keys("id\n1\n1.5\n", "id"), &["line 3", "'1.5'", "BIGINT"]);
    refused(keys("id,ID \n1,2\n", "Id=id"), &["both called"]);
    assert_eq!(keys("1,2\n3,4\n", "2=id").unwrap(), ["2", "4"]);
}

#[test]
fn nothing_is_read_as_a_key_that_the_file_does_not_list() {
    let lines = || plain().format(InputFormat::Lines);
    refused(keys("101 202 303\n", "id"), &["line 1", "one key or several"]);
    refused(keys_with("101,202,303\n", "id", lines()), &["line 1", "one key or several"]);
    assert_eq!(keys_with("101 202\n", "id", plain().decimal_separator('.')).unwrap(), ["101202"]);
    refused(keys("amount,id,note\n30,18,\n1,200,17,\n", "id"), &["line 3", "4 fields"]);
    refused(keys("30,18\n1,200,17\n", "2=id"), &["line 2", "3 fields"]);
    refused(keys("1.2345678901234568e+16\n", "id"), &["line 1", "rounded"]);
    refused(keys("{\"id\": 9007199254740992.0}", "id"), &["line 1", "rounded"]);
    refused(keys(format!("code,boss\n{}Boss,code\nc,d\n", "a,b\n".repeat(30)), "code"), &["line 32", "repeats"]);
    refused(keys("name,id\na,1\nTotal (1),1\n", "id"), &["line 3", "totals"]);
    refused(keys_with("a,1\nTotal,1\n", "2=id", plain().header(false)), &["line 2", "totals"]);
    assert_eq!(keys("id,note\n1,x\n2,y,\n", "id").unwrap(), ["1", "2"]);
    assert_eq!(keys_with("0\n0\n1\n", "id", plain().skip_rows(1)).unwrap(), ["0", "1"]);
    assert_eq!(keys("2025-01-31\n\nid,note\n1,x\n", "id").unwrap(), ["1"]);
    refused(keys("a@x,code\nb@x,phone\n", "code"), &["line 1", "header(false)"]);
    refused(keys("0\n17\n", "id"), &["line 1", "pandas"]);
    assert_eq!(keys_with("code\n\"b \"\n", "code", plain().trim(true)).unwrap(), ["b"]);
    assert_eq!(keys("{\"code\": \"\"}\n{\"code\": \"a\"}\n", "code").unwrap(), ["a"]);
}

#[test]
fn a_time_that_the_clocks_skip_or_repeat_needs_its_offset() {
    let from = |input: Input| {
        let notes = Notes::default();
        keys_of(input, &table(&[("at", INSTANT)]), "at", clock().zone, &notes).map(|_| notes.used_zone())
    };
    let read = |time: &str, format: &str| {
        from(Input::files([file(format!("at\n{time}\n")).path()], plain().date_format(format)))
    };
    refused(read("2024-10-27 02:30", "ymd"), &["line 2", "Europe/Zurich", "offset"]);
    refused(read("02:30 31-03-2024", "%H:%M %d-%m-%Y"), &["line 2", "Europe/Zurich", "offset"]);
    assert!(read("2024-10-27 03:00", "ymd").unwrap());
    assert!(!read("2024-10-27 02:30+02", "ymd").unwrap() && !read("1704103200", "%s").unwrap());
    let repeated: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![1_729_996_200_000_000]));
    refused(from(Input::batches([RecordBatch::try_from_iter([("at", repeated)]).unwrap()])), &["row 1", "offset"]);
}

#[test]
fn a_stray_quote_swallows_no_keys() {
    refused(keys("code\n\"a\nb\nc\n", "code"), &["line 2", "never closes"]);
    refused(keys("code\n\"a\nb\n\"c\nd\n", "code"), &["line 2", "closing quote"]);
    refused(keys("code\n\"a\nb\nc\"\n", "code"), &["line 2", "spans lines"]);
    assert_eq!(keys("code\n5\" disk\nb\n", "code").unwrap(), ["5\" disk", "b"]);
}

#[test]
fn plain_lines_are_taken_as_written() {
    let lines = || plain().format(InputFormat::Lines);
    assert_eq!(keys_with("a, b\r\n\"c\n\n d\n", "code", lines()).unwrap(), ["a, b", "\"c", " d"]);
    refused(keys_with("code\na\n", "code", lines()), &["line 1", "header(true)"]);
    assert_eq!(keys_with("code\na\n", "code", lines().header(true)).unwrap(), ["a"]);
}

#[test]
fn spaces_round_a_text_key_need_an_option_or_quotes() {
    refused(keys("code\na\nb \n", "code"), &["line 3", "'b '", "trim(true)", "trim(false)"]);
    assert_eq!(keys_with("code\nb \n", "code", plain().trim(true)).unwrap(), ["b"]);
    assert_eq!(keys_with("code\nb \n", "code", plain().trim(false)).unwrap(), ["b "]);
    assert_eq!(keys("code\n\"b \"\n", "code").unwrap(), ["b "]);
    assert_eq!(keys("id\n 1\u{a0}\n", "id").unwrap(), ["1"]);
}

#[test]
fn an_id_that_a_spreadsheet_may_have_rounded_needs_an_option() {
    refused(keys("id\n5\n1.2E+11\n", "id"), &["line 3", "'1.2E+11'", "allow_exponent"]);
    refused(keys("x;code\n5;1,23457E+11\n", "code"), &["line 2", "'1,23457E+11'", "allow_exponent"]);
    refused(keys("{\"id\": 1.2e11}", "id"), &["line 1", "allow_exponent"]);
    assert_eq!(keys_with("1.2E+11\n", "id", plain().allow_exponent(true)).unwrap(), ["120000000000"]);
    assert_eq!(keys("1.25E+2\n", "id").unwrap(), ["125"]);
    refused(keys("id\n1.000\n", "id"), &["line 2", "decimal_separator"]);
    refused(keys("03/04/2024\n", "day"), &["line 1", "'03/04/2024'", "date_format"]);
}

#[test]
fn keys_are_counted_as_read_distinct_and_blank() {
    let count = |input: Input, on| {
        let keys = keys_of(input, &users(), on, Zone::UTC, &Notes::default())?;
        Ok::<_, Error>((keys.read, keys.set.len(), keys.blank))
    };
    let listed = file("id,code\n1,a\n1,a\n\n2,\n3,\"\"\n4,b\n");
    assert_eq!(count(Input::files([listed.path()], plain()), "id,code").unwrap(), (3, 2, 3));
    assert_eq!(count(Input::files([file("").path()], plain()), "id").unwrap(), (0, 0, 0));

    let batch = |ids: ArrayRef| Input::batches([RecordBatch::try_from_iter([("ID", ids)]).unwrap()]);
    assert_eq!(count(batch(Arc::new(Int32Array::from(vec![Some(1), None]))), "id").unwrap(), (1, 1, 1));
    refused(count(batch(Arc::new(Float64Array::from(vec![1.0, 1e17]))), "id"), &["row 2", "lost digits"]);
}

#[test]
fn no_key_is_lost_between_blocks_or_jobs() {
    let expected: Vec<String> = (0..40_000).map(|id| format!("{id}|é{id}")).collect();
    let lines: String = (0..40_000).map(|id| format!("{id},\"é{id}\"\r\n")).collect();
    for padding in 0..4 {
        let content = format!("id,code{}\r\n{lines}", " ".repeat(padding));
        assert_eq!(keys(&content, "id,code").unwrap(), expected);
    }
    refused(keys(utf16(&format!("\u{feff}id,code\r\n{lines}x,y")), "id,code"), &["line 40002", "'x'"]);
}

#[test]
fn key_lists_parse_with_renames_and_quotes() {
    let parsed = KeyName::parse_list(r#"tenant , user no=id, "a,""b" = "c=d""#).unwrap();
    assert_eq!(parsed, [KeyName::new("tenant", "tenant"), KeyName::new("user no", "id"), KeyName::new("a,\"b", "c=d")]);
    let parsed = KeyName::parse_list("k=concat(a, '=,'), n=owner.id, e = lower(\"e m\")").unwrap();
    let sql = [("k", "concat(a, '=,')"), ("n", "owner.id"), ("e", "lower(\"e m\")")];
    assert_eq!(parsed, sql.map(|(input, sql)| KeyName::expression(input, sql)));
    for text in ["", "a,", "a=", "=a", "a=b=c", "\"a", "\"a\"b"] {
        assert!(KeyName::parse_list(text).is_err(), "{text}");
    }
    refused(keys("id\n1\n", "id,id"), &["twice"]);
}

#[test]
fn a_title_that_is_unlike_the_keys_is_passed_over() {
    for title in ["Customers to erase\n", "Export\n\n", "Exported,2024-03-31\n"] {
        assert_eq!(keys(format!("{title}code,c\nb@x,1\n"), "code").unwrap(), ["b@x"], "{title}");
    }
    for title in ["Customers to erase\n", "Customer List\n\n"] {
        assert_eq!(keys(format!("{title}code,c\nu1,1\n"), "code").unwrap(), ["u1"], "{title}");
    }
    assert_eq!(keys("Leavers of 31 March 2024\nid\n4\n", "id").unwrap(), ["4"]);
}

#[test]
fn utf16_lines_at_the_end_of_a_list_are_refused() {
    let mixed = [b"code\r\na1\r\n".as_slice(), &utf16("b2\r\n")].concat();
    refused(keys(&mixed, "code"), &["line 3", "NUL", "UTF-16"]);
    refused(keys_with(&mixed, "code", plain().format(InputFormat::Lines).header(true)), &["line 3", "NUL"]);
    assert!(needs_csv_quotes("a\0b"));
    assert_eq!(keys("code\n\"a\0b\"\n", "code").unwrap(), ["a\0b"]);
}

#[test]
fn a_firm_called_total_is_a_key_but_a_count_is_none() {
    let firms = "code,id\nShell,1\nBP,2\nTotal,3\n";
    assert_eq!(keys(firms, "code").unwrap(), ["Shell", "BP", "Total"]);
    assert_eq!(keys(firms, "id").unwrap(), ["1", "2", "3"]);
    refused(keys("code,id\na,17\nb,20\nTotal,2\n", "id"), &["line 4", "totals"]);
}
