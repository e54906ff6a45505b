//! Files as people and spreadsheets save them.

use convoy_table::{Error, Table, guard, read_text, unguard};
use proptest::{prelude::*, test_runner::RngSeed};

fn read(bytes: &[u8]) -> Result<Vec<(u64, String, f64)>, Error> {
    let mut table = Table::open(bytes, &["host", "arrival_ms"])?;
    let mut rows = Vec::new();
    while let Some(row) = table.next_row()? {
        rows.push((row.line(), row.text(0)?.to_owned(), row.number(1)?));
    }
    Ok(rows)
}

#[test]
fn every_form_gives_the_same_row_with_its_own_line() {
    for (file, line) in [
        ("host,arrival_ms\né,1.5", 2),
        ("\u{feff}host,arrival_ms\r\n\r\n\r\né,1.5\r\n", 4),
        ("host,arrival_ms\r\ré,1.5\r", 3),
        ("sep=:\nhost:arrival_ms\né:1,5\n", 3),
        (
            "\"Hosts, today\n\n Arrival (ms) ; HOST ;;\n;;;\n 1,5 ; \"é\" ;;\n",
            5,
        ),
        (
            "host\tnote\tarrival_ms\n# first\né\t\"two\nlines\"\t15e-1\n",
            3,
        ),
        ("host|arrival_ms\nhost|arrival_ms\né|1.5\n", 3),
    ] {
        let utf16: Vec<u8> = "\u{feff}"
            .encode_utf16()
            .chain(file.trim_start_matches('\u{feff}').encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [file.as_bytes(), &utf16] {
            assert_eq!(read(bytes).unwrap(), [(line, "é".into(), 1.5)], "{file:?}");
        }
    }
}

#[test]
fn the_rest_of_the_file_settles_a_mark_before_three_digits() {
    for (cell, other, expected) in [
        ("1,234", "0,5", Some(1.234)),
        ("1,234", "0.5", Some(1234.0)),
        ("1,234", "7", None),
        ("1.234", "7", Some(1.234)),
        ("1.234", "0,5", None),
        ("0,234", "7", Some(0.234)),
        ("1.234,5", "7", Some(1234.5)),
        ("1 234 567", "7", Some(1_234_567.0)),
    ] {
        let rows = read(format!("host;arrival_ms\na;{cell}\nb;{other}").as_bytes());
        assert_eq!(
            rows.ok().map(|rows| rows[0].2),
            expected,
            "{cell} beside {other}"
        );
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (file, expected) in [
        (&b""[..], "the file is empty"),
        (b"a,1\n", "line 1: found no header"),
        (
            b"title\nhost,when\n",
            "line 2: the header has no column \"arrival_ms\"",
        ),
        (
            b"host,Host,arrival_ms\n",
            "line 1: the header has the column \"host\" more than once",
        ),
        (b"host,arrival_ms\na\n", "line 2: the row has 1 cells"),
        (b"host,arrival_ms\na,1,5\n", "line 2: the row has 3 cells"),
        (
            b"host,arrival_ms\na,NaN\n",
            "line 2: arrival_ms \"NaN\" is not a number",
        ),
        (b"host,arrival_ms\n,1\n", "line 2: host is empty"),
        (b"host,arrival_ms\n\xe9,1\n", "line 2: this is not UTF-8"),
        (
            b"host,arrival_ms,note\na,1,\"x\nb,2,y\n",
            "line 2: a quote is opened",
        ),
    ] {
        let message = read(file).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_file_longer_than_the_buffers_keeps_its_rows_and_lines() {
    let rows =
        read(format!("host,arrival_ms\r\n{}", "ab,1.5\r\n\r\n".repeat(20_000)).as_bytes()).unwrap();
    assert_eq!(rows.len(), 20_000);
    assert!(
        rows.iter()
            .zip(1..)
            .all(|(row, n)| *row == (2 * n, "ab".into(), 1.5))
    );
}

#[test]
fn whole_numbers_are_exact_and_optional_columns_may_be_left_out() {
    let file = "bytes,note\n18446744073709551615\n1.2E+07,x\n1.5\n-1\n1e30";
    let mut table = Table::with_optional(file.as_bytes(), &["bytes"], &["note", "other"]).unwrap();
    assert_eq!((table.has(1), table.has(2)), (true, false));
    for expected in [Some(u64::MAX), Some(12_000_000), None, None, None] {
        assert_eq!(table.next_row().unwrap().unwrap().whole(0).ok(), expected);
    }
}

#[test]
fn endless_input_is_refused() {
    assert!(
        read_text(std::io::repeat(b'a'), 100)
            .unwrap_err()
            .to_string()
            .contains("limit of 100")
    );
    let endless = std::io::Read::chain(&b"host\n"[..], std::io::repeat(b'a'));
    assert!(
        Table::open(endless, &["host"])
            .unwrap()
            .next_row()
            .unwrap_err()
            .to_string()
            .contains("limit")
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_guarded_cell_is_no_formula_and_reads_back(text in "['=+@a \t-]{0,4}") {
        let cell = guard(&text);
        prop_assert!(!cell.trim_start().starts_with(['=', '+', '-', '@']));
        prop_assert_eq!(unguard(&cell), &text);
    }

    #[test]
    fn any_rows_give_finite_numbers_or_an_error_with_a_line(rows in "[é1,.\"\r\n e-]{0,30}") {
        match read(format!("host,arrival_ms\n{rows}").as_bytes()) {
            Ok(rows) => prop_assert!(rows.iter().all(|row| row.2.is_finite())),
            Err(error) => prop_assert!(error.to_string().starts_with("line ")),
        }
    }
}

#[test]
fn a_count_that_points_may_group_is_refused_unless_the_file_settles_it() {
    for (cell, other, expected) in [
        ("1.000", "7", None),
        ("1.000", "0.5", Some(1)),
        ("1.000.000", "7", Some(1_000_000)),
        ("12.0", "7", Some(12)),
    ] {
        let text = format!("count;other\n{cell};{other}\n");
        let mut table = Table::open(text.as_bytes(), &["count", "other"]).unwrap();
        assert_eq!(
            table.next_row().unwrap().unwrap().whole(0).ok(),
            expected,
            "{cell} beside {other}"
        );
    }
}
