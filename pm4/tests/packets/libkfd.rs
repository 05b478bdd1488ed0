//! Our encoders against what libkfd (commit 78c76fd) encodes for the same inputs.
//!
//! `KFD_VECTORS` names a folder with its output, one case a line, in `packets.jsonl` and
//! `dispatch.jsonl`. Each [`Difference`] changes libkfd's output into what we mean to write; the two
//! must then be equal. docs/reference/packets.md gives the reasons.

mod dispatch;
mod pm4;
mod sdma;

use std::collections::BTreeSet;

use kfd_abi::packet::{Compare, Decode, Decoder};
use kfd_abi::{GpuAddr, Target};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    NoMetadataCacheOnGfx12,
    DefaultPolicyOnGfx9,
    NoCpSync,
    NoWait64OnGfx9,
    OffloadOnGfx9,
    ConfirmedFence,
    BarrierWaitsForEqual,
    FenceFlags,
    FillCount,
    LoopBit,
    UserGcr,
    Rsrc3Address,
    TrapPresent,
    CuMasksUntouched,
    ScratchAlwaysWritten,
    WavesPerXcc,
}

type Seen = BTreeSet<Difference>;

struct Case {
    id: String,
    target: Target,
    json: Value,
}

fn cases(file: &str) -> Vec<Case> {
    let folder = std::env::var("KFD_VECTORS").expect("KFD_VECTORS names the folder of vectors");
    let text = std::fs::read_to_string(format!("{folder}/{file}")).unwrap();
    let case = |line| {
        let json: Value = serde_json::from_str(line).unwrap();
        let text = |key| json[key].as_str().unwrap();
        Case { id: text("id").to_owned(), target: text("target").parse().unwrap(), json }
    };
    text.lines().map(case).collect()
}

fn number(value: &Value) -> u64 {
    match value {
        Value::String(hex) => u64::from_str_radix(&hex[2..], 16).unwrap(),
        Value::Bool(flag) => u64::from(*flag),
        _ => value.as_u64().unwrap_or_else(|| panic!("{value} is no number")),
    }
}

fn dwords(list: &Value) -> Vec<u32> {
    list.as_array().unwrap().iter().map(|value| number(value).try_into().unwrap()).collect()
}

impl Case {
    fn input(&self, key: &str) -> &Value {
        &self.json["inputs"][key]
    }

    fn u64(&self, key: &str) -> u64 {
        number(self.input(key))
    }

    fn u32(&self, key: &str) -> u32 {
        self.u64(key).try_into().unwrap()
    }

    fn flag(&self, key: &str) -> bool {
        self.input(key) == true
    }

    fn address(&self, key: &str) -> GpuAddr {
        GpuAddr::new(self.u64(key))
    }

    fn packet(&self) -> &str {
        self.json["packet"].as_str().unwrap()
    }

    fn major(&self) -> u32 {
        self.target.gfx_target_version().unwrap() / 10000
    }

    fn condition(&self) -> Compare {
        match self.input("condition").as_str().unwrap() {
            "lt" => Compare::LESS,
            "lte" => Compare::LESS_OR_EQUAL,
            "eq" => Compare::EQUAL,
            "ne" => Compare::NOT_EQUAL,
            "gte" => Compare::GREATER_OR_EQUAL,
            "gt" => Compare::GREATER,
            other => panic!("{other} is no condition"),
        }
    }
}

/// Gives `dword` these `bits` under `mask`, and notes the difference if that changes it.
fn amend(seen: &mut Seen, difference: Difference, dword: &mut u32, mask: u32, bits: u32) {
    if *dword & mask != bits {
        seen.insert(difference);
        *dword = *dword & !mask | bits;
    }
}

#[test]
#[ignore = "needs libkfd's vectors in KFD_VECTORS"]
fn packets_equal_libkfds_but_for_the_listed_differences() {
    fn decodes<'a, P: Decode<'a>>(target: Target, stream: &'a [u32]) -> bool {
        Decoder::<P>::new(target, stream).all(|packet| packet.is_ok())
    }
    let (cases, mut seen) = (cases("packets.jsonl"), Seen::new());
    for case in &cases {
        let mut theirs = dwords(&case.json["dwords"]);
        let ours = if case.json["engine"] == "pm4" {
            assert!(decodes::<kfd_pm4::Packet>(case.target, &theirs), "{}", case.id);
            pm4::amend_theirs(case, &mut theirs, &mut seen);
            pm4::encode(case)
        } else {
            assert!(decodes::<kfd_sdma::Packet>(case.target, &theirs), "{}", case.id);
            sdma::amend_theirs(case, &mut theirs, &mut seen);
            sdma::encode(case)
        };
        assert!(ours == theirs, "{}:\n  ours {ours:08x?}\ntheirs {theirs:08x?}", case.id);
    }
    use Difference::*;
    let expected = [
        NoMetadataCacheOnGfx12,
        DefaultPolicyOnGfx9,
        NoCpSync,
        NoWait64OnGfx9,
        OffloadOnGfx9,
        ConfirmedFence,
        BarrierWaitsForEqual,
        FenceFlags,
        FillCount,
        LoopBit,
        UserGcr,
    ];
    assert_eq!(seen, expected.into());
    println!("{} packet cases", cases.len());
}

#[test]
#[ignore = "needs libkfd's vectors in KFD_VECTORS"]
fn dispatches_equal_libkfds_but_for_the_listed_differences() {
    let (cases, mut seen) = (cases("dispatch.jsonl"), Seen::new());
    for case in &cases {
        dispatch::compare(case, &mut seen);
    }
    use Difference::*;
    let expected = [Rsrc3Address, TrapPresent, CuMasksUntouched, ScratchAlwaysWritten, WavesPerXcc];
    assert_eq!(seen, expected.into());
    println!("{} dispatch cases", cases.len());
}
