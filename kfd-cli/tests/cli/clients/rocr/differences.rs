//! Where our runtime does otherwise than ROCr, and why.

/// The value of a fact that one side does not have.
pub(super) const ABSENT: &str = "absent";
const ANY: &str = "any";

pub(super) struct Difference {
    pub(super) names: &'static [&'static str],
    /// The targets, or the kind of our queue, that it is confined to.
    only: &'static [&'static str],
    theirs: &'static str,
    ours: &'static str,
    pub(super) reason: &'static str,
}

impl Difference {
    pub(super) fn covers(&self, run: [&str; 2], name: &str, theirs: &str, ours: &str) -> bool {
        self.names.contains(&name)
            && (self.only.is_empty() || run.iter().any(|part| self.only.contains(part)))
            && [ANY, theirs].contains(&self.theirs)
            && [ANY, ours].contains(&self.ours)
    }
}

pub(super) const DIFFERENCES: &[Difference] = &[
    Difference {
        names: &["GET_CLOCK_COUNTERS"],
        only: &[],
        theirs: ANY,
        ours: ABSENT,
        reason: "A query. We make it only when asked for times.",
    },
    Difference {
        names: &["SET_SCRATCH_BACKING_VA"],
        only: &[],
        theirs: ANY,
        ours: ABSENT,
        reason: "From GFX9, a queue's scratch has an absolute address, and no hidden base is added.",
    },
    Difference {
        names: &["SVM"],
        only: &[],
        theirs: ANY,
        ours: ABSENT,
        reason: "ROCr registers its save areas so. Ours are buffers.",
    },
    Difference {
        names: &["queue ctx_save_restore"],
        only: &[],
        theirs: "SVM",
        ours: "GTT WRITABLE EXECUTABLE COHERENT",
        reason: "The driver takes either, and libhsakmt too uses a buffer where there is no SVM.",
    },
    Difference {
        names: &["queue ring_base", "queue read_pointer", "queue write_pointer"],
        only: &[],
        theirs: "USERPTR WRITABLE EXECUTABLE COHERENT UNCACHED",
        ours: "GTT WRITABLE EXECUTABLE COHERENT UNCACHED",
        reason: "Both are uncached system memory. MES insists on GTT for the write pointer.",
    },
    Difference {
        names: &["s[0:1]", "s[2:3]", "s[4:5]", "s[6:7]"],
        only: &[],
        theirs: "USERPTR WRITABLE EXECUTABLE COHERENT UNCACHED",
        ours: "GTT WRITABLE COHERENT UNCACHED",
        reason: "The arguments, and a PM4 launch's dispatch packet: uncached too, and never executed.",
    },
    Difference {
        names: &["program"],
        only: &[],
        theirs: "VRAM WRITABLE EXECUTABLE PUBLIC",
        ours: "VRAM WRITABLE EXECUTABLE",
        reason: "The GPU copies our code in, so the host need not reach it.",
    },
    Difference {
        names: &["queue eop_buffer", "queue eop_buffer_size"],
        only: &["gfx942"],
        theirs: ANY,
        ours: ANY,
        reason: "Our fences are RELEASE_MEM, which needs the buffer. ROCr sends none here.",
    },
    Difference {
        names: &["queue queue_type"],
        only: &["pm4"],
        theirs: "0x2",
        ours: "0x0",
        reason: "ROCr has only AQL queues.",
    },
    Difference {
        names: &[
            "amd_queue_t queue_properties",
            "amd_queue_t max_cu_id",
            "amd_queue_t max_wave_id",
            "amd_queue_t group_segment_aperture_base_hi",
            "amd_queue_t private_segment_aperture_base_hi",
            "amd_queue_t scratch_wave64_lane_byte_size",
            "amd_queue_t scratch_swizzle",
            "amd_queue_t scratch_format",
            "amd_queue_t has_inactive_signal",
        ],
        only: &["pm4"],
        theirs: ANY,
        ours: ABSENT,
        reason: "No firmware reads one for a PM4 queue.",
    },
    Difference {
        names: &["s[0:1]", "s[4:5]"],
        only: &["aql"],
        theirs: "USERPTR WRITABLE EXECUTABLE COHERENT UNCACHED",
        ours: "GTT WRITABLE EXECUTABLE COHERENT UNCACHED",
        reason: "The dispatch packet, which is in the ring.",
    },
    Difference {
        names: &["amd_queue_t has_inactive_signal"],
        only: &["aql"],
        theirs: "0x1",
        ours: "0x0",
        reason: "We set scratch before a launch needs it, as tinygrad does, and have no thread to ask.",
    },
    Difference {
        names: &["UPDATE_QUEUE"],
        only: &["aql"],
        theirs: ABSENT,
        ours: "later",
        reason: "Firmware may keep a copy of amd_queue_t, so we pause the queue to set scratch.",
    },
];
