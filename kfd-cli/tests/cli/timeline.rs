//! `--timeline`.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::sim::Ended;

const KFD: &str = env!("CARGO_BIN_EXE_kfd");
const SAXPY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/generated/saxpy.hsaco");
const EXERCISE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/generated/run/exercise.hsaco");

/// Each span of a trace, as its track, category, name, details and whether it finished.
pub(crate) fn spans_of(json: &str) -> Vec<String> {
    let trace: Value = serde_json::from_str(json).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let describe = |span: &Value| {
        assert!(span["ts"].as_f64().is_some() && span["dur"].as_f64().is_some(), "{span}");
        let track =
            events.iter().find(|it| it["name"] == "thread_name" && it["tid"] == span["tid"]);
        let queue = track.unwrap()["args"]["name"].as_str().unwrap().split(' ').next().unwrap();
        let [kind, name, details] =
            [&span["cat"], &span["name"], &span["args"]["details"]].map(|it| it.as_str().unwrap());
        format!("{queue} {kind} {name} {details} {}", span["args"]["finished"])
    };
    events.iter().filter(|event| event["ph"] == "X").map(describe).collect()
}

fn record(command: &str, rest: &[&str], status: i32) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("x"), [0; 400]).unwrap();
    let mut kfd = Command::new(KFD);
    kfd.current_dir(&folder).args(["--device=sim", command, "--timeline=t.json"]).args(rest);
    Ended::of(&mut kfd).expect(status, &[]);
    spans_of(&fs::read_to_string(folder.path().join("t.json")).unwrap())
}

#[test]
fn a_launch_lies_between_its_copies() {
    let launch = [SAXPY, "saxpy", "--grid=2", "--block=64", "inout:x", "in:x", "f32:1", "u32:100"];
    let spans = record("launch", &launch, 0);
    let (copy, launch) = ("SDMA copy copy bytes=400 true", "saxpy groups=2,1,1 block=64,1,1 true");
    // The code's upload comes first.
    assert_eq!(spans[1..], [copy, copy, &format!("compute launch {launch}"), copy]);
}

#[test]
fn a_program_that_traps_leaves_its_kernel_unfinished() {
    let mut spans = record("run", &[EXERCISE, "trap"], 134);
    spans.retain(|span| span.starts_with("compute launch"));
    assert_eq!(spans.last().unwrap(), "compute launch _start groups=1,1,1 block=1,1,1 false");
    assert!(spans.contains(&"compute launch _begin groups=1,1,1 block=1,1,1 true".into()));
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_anything_runs() {
    let mut kfd = Command::new(KFD);
    let ended = Ended::of(kfd.args(["sim", "--timeline=/no/such/t.json", "echo", "ran"]));
    assert_eq!(ended.expect(125, &["cannot write /no/such/t.json"]).stdout, "");
    assert!(record("sim", &["true"], 0).is_empty());
}

#[test]
fn any_name_stays_text_and_spans_that_overlap_get_tracks_of_their_own() {
    use kfd::{Span, SpanKind, Timeline};
    let mut timeline = Timeline::default();
    for (start, end) in [(1500, 4000), (2000, 3000), (4000, 5001)] {
        let (name, start) = ("a\"\\\n\u{e9}".into(), Duration::from_nanos(start));
        let mut span = Span::new(0, "q".into(), SpanKind::Launch, name, start);
        span.end = Some(Duration::from_nanos(end));
        timeline.spans.push(span);
    }
    let json = timeline.to_string();
    assert_eq!(spans_of(&json), ["q launch a\"\\\\u{a}\u{e9}  true"; 3]);
    let trace: Value = serde_json::from_str(&json).unwrap();
    let spans = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "X");
    let places: Vec<_> =
        spans.map(|it| format!("{} {} {}", it["tid"], it["ts"], it["dur"])).collect();
    assert_eq!(places, ["1 1.5 2.5", "2 2.0 1.0", "1 4.0 1.001"]);
}

#[test]
fn the_software_gpu_notes_a_wait_as_it_begins_and_as_it_ends() -> anyhow::Result<()> {
    use kfd::{Condition, Context, Target};
    use kfd_sim::__private::session::Session;
    use kfd_sim::Sim;
    for target in [Target::GFX1100, Target::GFX942] {
        let folder = tempfile::tempdir()?;
        let session = Session(folder.path().into());
        session.begin_timeline()?;
        let context = Context::with_os(session.with_timeline(Sim::builder().gpu(target)).build()?)?;
        let (gpu, go) = (context.device(0)?, context.signal(0)?);
        let (mut compute, mut sdma) = (gpu.compute_queue()?, gpu.sdma_queue()?);
        compute.wait_signal(&go, Condition::Equal(1))?;
        sdma.wait_signal(&go, Condition::Equal(1))?;
        let pending = || -> anyhow::Result<Vec<String>> {
            let all = session.read_timeline(100)?.0.into_iter().filter(|it| it.end.is_none());
            Ok(all.map(|it| format!("{} on {}", it.kind, it.queue)).collect())
        };
        let waits = [
            format!("wait on compute queue {}", compute.id()?.0),
            format!("wait on SDMA queue {}", sdma.id()?.0),
        ];
        let started = Instant::now();
        while !waits.iter().all(|wait| pending().is_ok_and(|it| it.contains(wait))) {
            if started.elapsed() > Duration::from_secs(60) {
                go.store(1)?;
                panic!("only {:?}", pending());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        go.store(1)?;
        drop((compute, sdma));
        assert_eq!(pending()?, [""; 0]);
    }
    Ok(())
}
