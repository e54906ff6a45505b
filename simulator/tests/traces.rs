//! Reading, writing, generating and fitting traces.

use std::time::Duration;

use convoy_scheduler::{Bytes, Rate};
use convoy_simulator::{Fit, Format, Trace, Workload};
use proptest::{prelude::*, test_runner::RngSeed};

const BENCHMARK: &str = "3 2\na 0 2 0 1 1 2:3.0\nb 12.5 1 2 2 0:0 1:0.25\n";
const SINCRONIA: &str = "3 2\na 0 2 9 9 0 2 1.5 1 2 1.5\nb 12.5 2 1 2 2 0 0 2 1 0.25\n";
const CSV: &str = "coflow,arrival_ms,source,destination,bytes\n\
                   a,0,h0,h2,1500000\na,0,h1,h2,1500000\nb,12.5,h2,h0,0\nb,12.5,h2,h1,250000\n";

fn parse(text: impl AsRef<[u8]>) -> Trace {
    Trace::parse("t", text.as_ref()).unwrap_or_else(|error| panic!("{error}"))
}

fn rewritten(trace: &Trace, format: Format) -> Trace {
    let mut text = Vec::new();
    assert!(trace.write(format, &mut text).is_ok());
    parse(text)
}

#[test]
fn the_three_formats_give_the_same_flows() {
    for (text, format) in [
        (BENCHMARK, Format::CoflowBenchmark),
        (SINCRONIA, Format::Sincronia),
        (CSV, Format::Csv),
    ] {
        let trace = parse(text);
        let flows: Vec<_> = (trace.coflows().iter())
            .flat_map(|coflow| {
                coflow
                    .flows()
                    .map(|(route, size)| (route.source.0, route.destination.0, size.0))
            })
            .collect();
        assert_eq!(trace.format(), format);
        assert_eq!(
            flows,
            [
                (0, 2, 1_500_000),
                (1, 2, 1_500_000),
                (2, 0, 0),
                (2, 1, 250_000)
            ]
        );
        assert_eq!(trace.coflows()[1].arrival(), Duration::from_micros(12_500));
        for other in [Format::CoflowBenchmark, Format::Sincronia, Format::Csv] {
            assert_eq!(
                rewritten(&trace, other).hash(),
                parse(BENCHMARK).hash(),
                "{format} as {other}"
            );
        }
    }
    assert_ne!(
        parse(BENCHMARK.replace("3.0", "3.1")).hash(),
        parse(BENCHMARK).hash()
    );
}

#[test]
fn how_a_trace_was_saved_makes_no_difference() {
    for clean in [BENCHMARK, SINCRONIA, CSV] {
        let mut reversed: Vec<_> = clean.lines().collect();
        reversed[1..].reverse();
        let utf16 = format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let variants = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            format!("\u{feff}{clean}"),
            clean.replace([' ', ','], "\t"),
            format!("\n# a note\n{}", clean.replace('\n', " \n\n")),
            reversed.join("\n"),
        ];
        for variant in variants.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(
                parse(&variant).hash(),
                parse(clean).hash(),
                "{}",
                String::from_utf8_lossy(&variant)
            );
        }
    }
    let spreadsheet = format!(
        "Shuffles;;;;\n{}",
        CSV.to_uppercase().replace(',', ";").replace('.', ",")
    );
    assert_eq!(
        parse(spreadsheet).hash(),
        parse(BENCHMARK.to_uppercase()).hash()
    );
}

#[test]
fn a_fault_is_reported_with_its_line_and_cause() {
    let wide = |sides: usize| {
        format!(
            "0 {sides} {0}{sides} {1}\n",
            "0 ".repeat(sides),
            "1:1 ".repeat(sides)
        )
    };
    let many: String = (0..51).map(|id| format!("{id} {}", wide(1000))).collect();
    let hosts: String = (0..10_001)
        .map(|host| format!("a,0,{host},0,1\n"))
        .collect();
    let csv = |rows: &str| format!("coflow,arrival_ms,source,destination,bytes\n{rows}");
    for (text, expected) in [
        ("", "t: the file is empty"),
        ("3\n", "line 1: found \"3\""),
        ("3 1 7\n", "line 1: found"),
        (
            "3 2\n1 0 1 0 1 2:1\n",
            "line 1: the header gives 2 coflows, but the file ends at line 2 after 1",
        ),
        (
            "3 1\n1 0 1 0 1 2:1\n2 0 1 0 1 2:1\n",
            "line 3: more rows than the 1",
        ),
        (
            "3 1\r\n\r\n1 0 1 0 1 2:1 9\r\n",
            "line 3: 1 reducers, each PORT:MB, take 1 more fields, but the row has 2",
        ),
        ("3 1\n1 0 7 1 0 1 2:1\n", "line 2: a mapper is \"2:1\""),
        (
            "3 1\n1 0 1 0 1 2:\n",
            "line 2: the reducer \"2:\" has no size",
        ),
        (
            "3 1\n1 0 1 3 1 2:1\n",
            "line 2: a mapper is \"3\", but ports run from 0 to 2",
        ),
        ("3 1\n1 0 2 1 1 0 1 5\n", "line 2: 2 Sincronia flows"),
        ("3 1\n1 0 1 1 1 0 1 5 5\n", "line 2: 1 Sincronia flows"),
        ("3 1\n1 0\n", "line 2: the row ends where"),
        ("3 1\n1 0 0 0 0\n", "line 2: the coflow has no flows"),
        ("3 1\n1 4 0 1 0 1 1:10\n", "seems to have an extra column"),
        (
            "3 1\n1 0 0.5 1 1 1 0 1 10\n",
            "seems to have an extra column",
        ),
        (
            "3 1\n1 -1 1 0 1 2:1\n",
            "line 2: the arrival time \"-1\" is negative",
        ),
        (
            "3 1\n1 0 1 0 1 2:NaN\n",
            "line 2: the size \"NaN\" is not a number",
        ),
        (
            "3 1\n1 0 1 0 1 2:inf\n",
            "line 2: the size \"inf\" is past the limit",
        ),
        (
            "3 2\n1 0 1 0 1 2:1\n1 0 1 0 1 2:1\n",
            "line 3: the id \"1\" is already used on line 2",
        ),
        (
            "10001 1\n",
            "line 1: 10001 hosts are past the limit of 10,000",
        ),
        (
            "3 1\n1 0 1000001 1 1\n",
            "line 2: the coflow is past the limit of 1,000,000",
        ),
        (
            &format!("3 1\n1 {}", wide(1001)),
            "line 2: the coflow is past the limit of 1,000,000",
        ),
        (
            &format!("3 51\n{many}"),
            "line 52: the trace is past the limit of 50,000,000",
        ),
        (&csv(&hosts), "line 10002: 10001 hosts are past the limit"),
        (&csv(""), "no rows"),
        (
            &csv("a,0,x,y,1\nA,0,x,y,1\n"),
            "line 3: coflow \"A\" differs only in letter case",
        ),
        (
            &csv("a,0,x,y,1\na,0,X,y,1\n"),
            "line 3: source \"X\" differs only in letter case",
        ),
        (&csv("a,0,x,y\n"), "line 2: the row has 4 cells"),
        (&csv("a,0,x,y,1,1\n"), "line 2: the row has 6 cells"),
        (
            &csv("a,0,x,y,1\na,5,x,y,1\n"),
            "line 3: arrival_ms \"5\" differs from this coflow's arrival on line 2",
        ),
    ] {
        let error = Trace::parse("t", text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    }
}

#[test]
fn a_format_that_would_change_the_trace_is_refused() {
    let uneven = parse("3 1\na 0 2 2 1 0 2 1 1 2 5\n");
    assert!(
        uneven
            .write(Format::CoflowBenchmark, Vec::new())
            .unwrap_err()
            .to_string()
            .contains("use sincronia")
    );
    let named = parse(CSV.replace("\na,", "\n=job one,"));
    assert!(
        named
            .write(Format::Sincronia, Vec::new())
            .unwrap_err()
            .to_string()
            .contains("use csv")
    );
    assert_eq!(rewritten(&named, Format::Csv).coflows()[0].id(), "=job one");
}

#[test]
fn a_generated_trace_follows_its_seed_load_and_shape() {
    let workload = Workload {
        hosts: 60,
        coflows: 500,
        ..Workload::default()
    };
    let info = workload.generate().unwrap().info(workload.link, 0.7);
    assert_eq!(workload.generate().unwrap().hash(), info.hash);
    assert_ne!(
        Workload {
            seed: 2,
            ..workload.clone()
        }
        .generate()
        .unwrap()
        .hash(),
        info.hash
    );
    assert!((info.load.unwrap() - 0.5).abs() < 1e-3, "{info:?}");
    for (share, percent) in info.bins.iter().zip([60, 16, 12, 12]) {
        assert!((share.coflows / 5).abs_diff(percent) <= 5, "{share:?}");
    }
    assert!(info.bins[3].bytes.0 as f64 > 0.95 * info.bytes.0 as f64);
    let too_many = Workload {
        coflows: 1_000_000,
        ..Workload::default()
    }
    .generate();
    assert!(too_many.unwrap_err().to_string().contains("50,000,000"));
}

#[test]
fn a_fitted_trace_has_the_hosts_load_and_duration_asked_for() {
    let trace = Workload {
        hosts: 20,
        coflows: 60,
        ..Workload::default()
    }
    .generate()
    .unwrap();
    for hosts in [2, 7, 45] {
        let fit = Fit {
            hosts,
            link: Rate::mbit(250.0),
            load: 0.6,
            duration: Duration::from_secs(30),
        };
        let fitted = rewritten(&trace.fit(&fit).unwrap(), Format::Csv);
        assert_eq!(
            (fitted.hosts().len(), fitted.coflows().len(), fitted.span()),
            (hosts, 60, fit.duration)
        );
        assert!((fitted.load(fit.link).unwrap() - 0.6).abs() < 1e-4);
        let mut flows = fitted.coflows().iter().flat_map(|coflow| coflow.flows());
        assert!(flows.all(|(route, size)| route.source != route.destination && size > Bytes(0)));
    }
}

fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let pieces = [
        "",
        " ",
        "\n",
        "\r",
        ":",
        ",",
        "\"",
        "-",
        "0",
        "7",
        "e308",
        "NaN",
        "18446744073709551615",
        "é",
        "\0",
    ];
    let edit = (
        any::<prop::sample::Index>(),
        0..3_usize,
        prop::sample::select(pieces.to_vec()),
    );
    let clean = prop::sample::select(vec![BENCHMARK, SINCRONIA, CSV]);
    (clean, prop::collection::vec(edit, 1..4)).prop_map(|(clean, edits)| {
        let mut bytes = clean.as_bytes().to_vec();
        for (at, length, piece) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + length), piece.bytes());
        }
        bytes
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_input_is_refused_by_name_or_read_within_its_hosts(
        bytes in prop_oneof![4 => damaged(), 1 => prop::collection::vec(any::<u8>(), 0..200)],
    ) {
        match Trace::parse("trace.txt", &bytes[..]) {
            Err(error) => prop_assert!(error.to_string().starts_with("trace.txt")),
            Ok(trace) => {
                for (route, _) in trace.coflows().iter().flat_map(|coflow| coflow.flows()) {
                    prop_assert!(
                        (route.source.max(route.destination).0 as usize) < trace.hosts().len()
                    );
                }
                prop_assert!(trace.info(Rate::mbit(1.0), 0.7).replay_s.is_finite());
            }
        }
    }
}
