//! The `properties` files of the topology: lines of a key and a decimal number.

use kfd_abi::sysfs;

use crate::files;

/// Text that is not a `properties` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// A known key has something else than a number that fits.
    #[error("line {line}: {key} needs a decimal number of at most {bits} bits")]
    #[non_exhaustive]
    Value {
        /// Counted from 1.
        line: usize,
        /// The key.
        key: &'static str,
        /// The width of its value.
        bits: u32,
    },
    /// No line has a known key.
    #[error("it has no known property")]
    Empty,
}

/// Calls `set` with a key's index in `keys`, which gives each key's name and width.
fn parse(
    text: &[u8],
    keys: &[(&'static str, u32)],
    set: &mut dyn FnMut(usize, u64),
) -> Result<(), ParseError> {
    let mut result = Err(ParseError::Empty);
    for (number, line) in text.split(|&byte| byte == b'\n').enumerate() {
        let line = files::trimmed(line);
        let key_len = line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len());
        let (key, value) = line.split_at(key_len);
        let Some(index) = keys.iter().position(|(known, _)| known.as_bytes() == key) else {
            continue;
        };
        let (key, bits) = keys[index];
        let value = files::decimal(value.trim_ascii())
            .filter(|value| value.leading_zeros() >= u64::BITS - bits)
            .ok_or(ParseError::Value { line: number + 1, key, bits })?;
        set(index, value);
        result = Ok(());
    }
    result
}

macro_rules! key {
    ($field:ident) => {
        stringify!($field)
    };
    ($field:ident $key:literal) => {
        $key
    };
}

/// A struct with a field for each key, named as the key unless `= "key"` follows.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty $(= $key:literal)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl $name {
            const KEYS: &[(&str, u32)] = &[$((key!($field $($key)?), <$type>::BITS)),*];

            /// Reads the text of its `properties` file, in time linear in its length.
            ///
            /// Unknown keys are ignored, absent ones are 0, and of a repeated key the last counts.
            pub fn parse(text: &[u8]) -> Result<Self, ParseError> {
                let mut values = [0; Self::KEYS.len()];
                parse(text, Self::KEYS, &mut |index, value| values[index] = value)?;
                let [$($field),*] = values;
                Ok(Self { $($field: $field as $type),* })
            }

            /// Each key with its value.
            pub fn entries(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                Self::KEYS.iter().map(|&(key, _)| key).zip([$(self.$field.into()),*])
            }
        }
    };
}

record! {
    /// A node's properties, as the driver gives them.
    ///
    /// ```
    /// let node = kfd_hal::NodeProperties::parse(b"simd_count 192\nsimd_per_cu 2\n")?;
    /// assert_eq!((node.simd_count, node.cpu_cores_count), (192, 0));
    /// # Ok::<(), kfd_hal::ParseError>(())
    /// ```
    NodeProperties {
        /// CPU cores; 0 on a GPU's node.
        cpu_cores_count: u32,
        /// SIMDs in all chiplets; 0 on a CPU's node.
        simd_count: u32,
        /// SIMDs in a compute unit.
        simd_per_cu: u32,
        /// Waves that a SIMD can hold.
        max_waves_per_simd: u32,
        /// Lanes of a native wave.
        wave_front_size: u32,
        /// Shader arrays in all chiplets.
        array_count: u32,
        /// Shader arrays in a shader engine.
        simd_arrays_per_engine: u32,
        /// The most compute units in a shader array.
        cu_per_simd_array: u32,
        /// Chiplets; older drivers do not say.
        num_xcc: u32,
        /// Waves of a compute unit that can use scratch at once.
        max_slots_scratch_cu: u32,
        /// KiB of LDS that a workgroup can have.
        lds_size_in_kb: u32,
        /// KiB of GDS.
        gds_size_in_kb: u32,
        /// Barriers in the global wave sync unit.
        num_gws: u32,
        /// The processor: 90010 is gfx90a.
        gfx_target_version: u32,
        /// The PCI vendor.
        vendor_id: u32,
        /// The PCI device.
        device_id: u32,
        /// The PCI domain.
        domain: u32,
        /// The PCI bus (bits 15:8), device (7:3) and function (2:0).
        location_id: u32,
        /// N in `/dev/dri/renderDN`.
        drm_render_minor: u32,
        /// The same on all GPUs that XGMI joins; 0 without XGMI.
        hive_id: u64,
        /// The chip's serial number, or 0.
        unique_id: u64,
        /// Hardware compute queues.
        num_cp_queues: u32,
        /// Copy engines meant for PCIe.
        num_sdma_engines: u32,
        /// Copy engines meant for XGMI.
        num_sdma_xgmi_engines: u32,
        /// Queues of a copy engine, shared by all processes.
        num_sdma_queues_per_engine: u32,
        /// Bytes of one chiplet's wave-save area; older drivers do not say.
        cwsr_size: u32,
        /// Bytes of the control stack in that area; older drivers do not say.
        ctl_stack_size: u32,
        /// The GPU's top clock in MHz.
        max_engine_clk_fcompute: u32,
        /// The CPU's top clock in MHz.
        max_engine_clk_ccompute: u32,
        /// The command processor's firmware.
        fw_version: u32,
        /// The copy engines' firmware.
        sdma_fw_version: u32,
        /// The `HSA_CAP_*` bits of [`kfd_abi::sysfs`].
        capability: u32,
        /// The `HSA_CAP2_*` bits.
        capability2: u32,
        /// The `HSA_DBG_*` bits.
        debug_prop: u64,
    }
}

record! {
    /// A bank of a node's memory.
    MemoryBank {
        /// One of `HSA_MEM_HEAP_TYPE_*`.
        heap_type: u32,
        /// Its size.
        size_in_bytes: u64,
        /// The `HSA_MEM_FLAGS_*` bits.
        flags: u32,
        /// Bits in its bus.
        width: u32,
        /// Its top clock in MHz.
        mem_clk_max: u32,
    }
}

impl MemoryBank {
    /// Whether it is a GPU's own memory, visible to the host or not.
    pub fn is_vram(&self) -> bool {
        matches!(
            self.heap_type,
            sysfs::HSA_MEM_HEAP_TYPE_FB_PUBLIC | sysfs::HSA_MEM_HEAP_TYPE_FB_PRIVATE
        )
    }
}

record! {
    /// One cache of a node.
    Cache {
        /// 1 is nearest to the cores.
        level: u32,
        /// Its size in KiB.
        size_in_kb: u32 = "size",
        /// The `HSA_CACHE_TYPE_*` bits.
        kind: u32 = "type",
        /// Bytes in a line, or 0 if unknown.
        cache_line_size: u32,
        /// Its ways, or 0 if unknown.
        association: u32,
        /// Its latency in nanoseconds, or 0 if unknown.
        latency: u32,
        /// The first processor that it serves.
        processor_id_low: u32,
    }
}

record! {
    /// A path from one node to another.
    Link {
        /// One of `HSA_IOLINK_TYPE_*`.
        kind: u32 = "type",
        /// The node at this end.
        node_from: u32,
        /// The node at the other end.
        node_to: u32,
        /// Its cost, as NUMA distances count.
        weight: u32,
        /// Nanoseconds, or 0 if unknown.
        min_latency: u32,
        /// Nanoseconds, or 0 if unknown.
        max_latency: u32,
        /// MB/s, or 0 if unknown.
        min_bandwidth: u32,
        /// MB/s, or 0 if unknown.
        max_bandwidth: u32,
        /// The copy engines that serve it best, a bit for each.
        recommended_sdma_engine_id_mask: u32,
        /// The `HSA_IOLINK_FLAGS_*` bits.
        flags: u32,
    }
}

impl Link {
    /// Whether it is XGMI (Infinity Fabric).
    pub fn is_xgmi(&self) -> bool {
        self.kind == sysfs::HSA_IOLINK_TYPE_XGMI
    }

    /// Whether both 32-bit and 64-bit atomics cross it.
    pub fn has_atomics(&self) -> bool {
        let missing =
            sysfs::HSA_IOLINK_FLAGS_NO_ATOMICS_32_BIT | sysfs::HSA_IOLINK_FLAGS_NO_ATOMICS_64_BIT;
        self.flags & missing == 0
    }
}
