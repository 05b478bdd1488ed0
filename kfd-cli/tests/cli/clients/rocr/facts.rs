//! What a trace shows of a client: its ioctls, the set-up of the job's queue, and the job's registers.

use std::collections::BTreeMap;

use kfd_abi::ioctl::*;

/// Values by name. Nothing in them depends on addresses or timing.
pub(super) type Facts = BTreeMap<String, String>;

/// Calls that come and go with the timing of waits.
const UNSTEADY: [&str; 2] = ["WAIT_EVENTS", "SET_EVENT"];

/// The arguments that say how a process is set up, and what each is compared by.
const SETTINGS: [(&str, &[&str]); 3] = [
    ("SET_MEMORY_POLICY", &["default_policy", "alternate_policy", "misc_process_flag"]),
    ("RUNTIME_ENABLE", &["mode_mask"]),
    ("SET_XNACK_MODE", &["xnack_enabled"]),
];

const MEMORY_FLAGS: [(u32, &str); 9] = [
    (KFD_IOC_ALLOC_MEM_FLAGS_VRAM, "VRAM"),
    (KFD_IOC_ALLOC_MEM_FLAGS_GTT, "GTT"),
    (KFD_IOC_ALLOC_MEM_FLAGS_USERPTR, "USERPTR"),
    (KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE, "WRITABLE"),
    (KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE, "EXECUTABLE"),
    (KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC, "PUBLIC"),
    (KFD_IOC_ALLOC_MEM_FLAGS_COHERENT, "COHERENT"),
    (KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED, "UNCACHED"),
    (KFD_IOC_ALLOC_MEM_FLAGS_EXT_COHERENT, "EXT_COHERENT"),
];

/// A call that succeeded.
struct Ioctl<'t> {
    name: &'t str,
    arguments: &'t str,
}

impl<'t> Ioctl<'t> {
    fn parse(line: &'t str) -> Option<Self> {
        let (name, arguments) = line.strip_prefix("AMDKFD_IOC_")?.split_once(' ')?;
        arguments.ends_with('}').then_some(Self { name, arguments })
    }

    fn field(&self, name: &str) -> u64 {
        let rest = self.arguments.split_once(&format!(" {name}: ")).unwrap().1;
        hex(rest.split([',', ' ']).next().unwrap())
    }
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// The kind of memory that `calls` left at `address`.
fn memory_at(calls: &[Ioctl<'_>], address: u64) -> String {
    let holds = |call: &Ioctl<'_>, start| {
        address.checked_sub(call.field(start)).is_some_and(|offset| offset < call.field("size"))
    };
    let kind = calls.iter().rev().find_map(|call| match call.name {
        "SVM" if holds(call, "start_addr") => Some("SVM".into()),
        "ALLOC_MEMORY_OF_GPU" if holds(call, "va_addr") => {
            let flags =
                MEMORY_FLAGS.iter().filter(|(bit, _)| call.field("flags") as u32 & bit != 0);
            Some(flags.map(|(_, name)| *name).collect::<Vec<_>>().join(" "))
        }
        _ => None,
    });
    kind.unwrap_or_else(|| if address == 0 { "none" } else { "unmapped" }.into())
}

pub(super) fn of(trace: &[&str]) -> Facts {
    let mut facts = Facts::new();
    let all: Vec<_> = trace.iter().copied().filter_map(Ioctl::parse).collect();
    let first_queue = all.iter().position(|call| call.name == "CREATE_QUEUE").unwrap();
    // Backwards, so that the first call of each kind has the last word.
    for (index, call) in all.iter().enumerate().rev().filter(|it| !UNSTEADY.contains(&it.1.name)) {
        let settings = SETTINGS.iter().filter(|(name, _)| *name == call.name);
        for field in settings.flat_map(|(_, fields)| *fields) {
            facts.insert(format!("{} {field}", call.name), format!("{:#x}", call.field(field)));
        }
        let when = if index < first_queue { "before any queue" } else { "later" };
        facts.insert(call.name.into(), when.into());
    }

    let start = trace.iter().position(|line| line.contains(": start of job ")).unwrap();
    let (queue, registers) = trace[start].split_once(": start of job ").unwrap();
    let calls: Vec<_> = trace[..start].iter().copied().filter_map(Ioctl::parse).collect();
    let is_ours = |call: &&Ioctl<'_>| {
        call.name == "CREATE_QUEUE" && format!("queue {}", call.field("queue_id")) == queue
    };
    let creation = calls.iter().rfind(is_ours).unwrap();
    for field in [
        "queue_type",
        "queue_percentage",
        "queue_priority",
        "eop_buffer_size",
        "ctx_save_restore_size",
        "ctl_stack_size",
    ] {
        facts.insert(format!("queue {field}"), format!("{:#x}", creation.field(field)));
    }
    for buffer in ["ring_base", "read_pointer", "write_pointer", "eop_buffer", "ctx_save_restore"] {
        let address = creation.field(&format!("{buffer}_address"));
        facts.insert(format!("queue {buffer}"), memory_at(&calls, address));
    }

    let prefix = format!("{queue}: amd_queue_t ");
    let state = trace[..start].iter().rev().find_map(|line| line.strip_prefix(&prefix));
    for (name, value) in pairs(state.unwrap_or_default()) {
        facts.insert(format!("amd_queue_t {name}"), value.into());
    }
    add_registers(&mut facts, &calls, registers);
    facts
}

fn pairs(line: &str) -> impl Iterator<Item = (&str, &str)> {
    line.split_whitespace().map(|pair| pair.split_once('=').unwrap())
}

/// An address counts as the kind of memory that it points to.
fn add_registers(facts: &mut Facts, calls: &[Ioctl<'_>], line: &str) {
    let mut sgprs = Vec::new();
    for (name, value) in pairs(line) {
        match name {
            "program" | "scratch_base" => {
                drop(facts.insert(name.into(), memory_at(calls, hex(value))))
            }
            _ if name.starts_with('s') => sgprs.push(hex(value)),
            _ => drop(facts.insert(name.into(), value.into())),
        }
    }
    for (index, pair) in sgprs.chunks(2).enumerate() {
        let value = pair[0] | pair.get(1).unwrap_or(&0) << 32;
        // A buffer descriptor has flags above its address.
        let (flags, memory) = (value >> 48, memory_at(calls, value & ((1 << 48) - 1)));
        let shown = match memory.as_str() {
            "none" | "unmapped" => format!("{value:#x}"),
            _ if flags == 0 => memory,
            _ => format!("{memory}, flags {flags:#x}"),
        };
        facts.insert(format!("s[{}:{}]", 2 * index, 2 * index + 1), shown);
    }
}
