//! The files of `/lib/firmware/amdgpu`: a header, and the parts that a driver loads.
//!
//! ```no_run
//! use kfd_kmd::firmware::{Firmware, Kind};
//!
//! let name = "cyan_skillfish2_mec.bin";
//! let file = std::fs::read(format!("/lib/firmware/amdgpu/{name}"))?;
//! for part in Firmware::parse(&file)?.parts(Kind::of_file(name).unwrap())?.iter() {
//!     println!("{:?}: {} bytes", part.role, part.bytes.len());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod microcode;
mod security;

use core::fmt;
use core::ops::Deref;

use crate::member::{Record, range};
use crate::sys::firmware::gpu_info_firmware_v1_0 as gpu_info;
use crate::sys::firmware::{common_firmware_header as common, gpu_info_firmware_header_v1_0};
use crate::{DeviceShape, Member, Truncated, discovery};

/// The most parts that a file may have. Real ones have up to 16, and Linux takes up to 25.
pub const MAX_PARTS: usize = 32;

/// Why a firmware file is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something that the header names lies outside the file.
    #[error(transparent)]
    Truncated(#[from] Truncated),
    /// Distributions ship firmware compressed.
    #[error("the firmware file is compressed with {0}; unpack it first")]
    Compressed(&'static str),
    /// The file is cut off, or is no firmware with a header.
    #[error(
        "the header gives {stated} bytes, but the file has {actual}: it is cut off, or no amdgpu firmware"
    )]
    Size {
        /// The size in the header.
        stated: u32,
        /// The file's size.
        actual: usize,
    },
    /// The layout is unknown.
    #[error("version {major}.{minor} is no known header of {kind:?} firmware")]
    Version {
        /// What the file was taken for.
        kind: Kind,
        /// Its header's major version.
        major: u32,
        /// Its minor version.
        minor: u32,
    },
    /// The header lists more than [`MAX_PARTS`].
    #[error("the firmware file lists more than {MAX_PARTS} parts")]
    TooManyParts,
    /// The header contradicts itself.
    #[error("the firmware file is malformed: {0}")]
    Malformed(&'static str),
}

/// What a file is for. Its header does not say; its name does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// The security processor's operating system and drivers.
    Sos,
    /// Its table of contents, where that is a file of its own.
    Toc,
    /// Its trusted applications.
    Ta,
    /// One of those, in a file of its own.
    Asd,
    /// The power controller, and its power tables.
    Smu,
    /// The first copy engine, or all of them.
    Sdma,
    /// The second copy engine.
    Sdma1,
    /// The graphics pipe's prefetch parser.
    Pfp,
    /// Its micro engine.
    Me,
    /// Its constant engine.
    Ce,
    /// The first compute micro engine.
    Mec,
    /// The second.
    Mec2,
    /// The run-list controller.
    Rlc,
    /// The scheduler.
    Mes,
    /// The scheduler's second pipe, which serves as the KIQ.
    Mes1,
    /// The controller that starts GC from GFX11.
    Imu,
    /// No code, but the figures of [`Firmware::shape`].
    GpuInfo,
}

const NAMES: &[(&str, Kind)] = &[
    ("sos", Kind::Sos),
    ("toc", Kind::Toc),
    ("ta", Kind::Ta),
    ("asd", Kind::Asd),
    ("smc", Kind::Smu),
    ("smu", Kind::Smu),
    ("sdma", Kind::Sdma),
    ("sdma1", Kind::Sdma1),
    ("pfp", Kind::Pfp),
    ("me", Kind::Me),
    ("ce", Kind::Ce),
    ("mec", Kind::Mec),
    ("mec2", Kind::Mec2),
    ("rlc", Kind::Rlc),
    ("mes", Kind::Mes),
    ("mes1", Kind::Mes1),
    ("imu", Kind::Imu),
    ("info", Kind::GpuInfo),
];

impl Kind {
    /// From a name or path such as `gc_11_0_0_mec.bin`. `None` for what compute does not need, such
    /// as video and display firmware; [`Firmware::payload`] serves for those.
    pub fn of_file(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next()?;
        let kind = |word| NAMES.iter().find(|row| row.0 == word).map(|row| row.1);
        // GC has a table of contents too, which is not the security processor's.
        name.split(['_', '.'])
            .find_map(kind)
            .filter(|&it| it != Self::Toc || !name.starts_with("gc_"))
    }
}

/// What a driver does with a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// It goes to [`Command::load_firmware`](crate::psp::Command::load_firmware) with this
    /// `GFX_FW_TYPE_`. Further copy engines, and further pipes' stacks, take the same bytes under
    /// types of their own.
    Microcode(u32),
    /// A part of the security processor's own firmware, with this `PSP_FW_TYPE_`.
    Psp(u32),
    /// The same for the other variant of a chip, where one file serves two.
    PspAlternative(u32),
    /// A trusted application, with this `TA_FW_TYPE_`.
    TrustedApplication(u32),
    /// A power table, with this id; 0 if the file can hold only one.
    PowerTable(u32),
}

/// Bytes of a file that are loaded as one.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Part<'a> {
    /// Where they go.
    pub role: Role,
    /// Never empty.
    pub bytes: &'a [u8],
}

impl fmt::Debug for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {} bytes", self.role, self.bytes.len())
    }
}

/// The parts of a file, as a slice.
#[derive(Clone)]
pub struct Parts<'a> {
    file: Firmware<'a>,
    parts: [Part<'a>; MAX_PARTS],
    len: usize,
}

impl Parts<'_> {
    /// A header leaves out a part by giving it no size.
    fn add(&mut self, role: Role, offset: u64, size: u64) -> Result<(), Error> {
        if size != 0 {
            let bytes = range(self.file.bytes, offset, size, "a part of the firmware")?;
            *self.parts.get_mut(self.len).ok_or(Error::TooManyParts)? = Part { role, bytes };
            self.len += 1;
        }
        Ok(())
    }

    fn add_payload(&mut self, role: Role) -> Result<(), Error> {
        self.add(role, self.file.payload_offset(), self.file.payload.len() as u64)
    }
}

impl<'a> Deref for Parts<'a> {
    type Target = [Part<'a>];

    fn deref(&self) -> &[Part<'a>] {
        &self.parts[..self.len]
    }
}

impl fmt::Debug for Parts<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

/// A firmware file whose size and payload have been checked.
#[derive(Clone, Copy)]
pub struct Firmware<'a> {
    bytes: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Firmware<'a> {
    /// Reads the header that every kind starts with. Like Linux, it does not check the CRC, which
    /// covers different bytes in different files.
    ///
    /// # Errors
    ///
    /// If the file is compressed or cut off, or its payload lies outside it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let header = Record::at(bytes, 0, common::SIZE, "the firmware's header")?;
        let (stated, actual) = (header.get(common::size_bytes), bytes.len());
        if u64::from(stated) != actual as u64 {
            return Err(match bytes {
                [0x28, 0xB5, 0x2F, 0xFD, ..] => Error::Compressed("zstd"),
                [0xFD, b'7', b'z', b'X', b'Z', ..] => Error::Compressed("xz"),
                _ => Error::Size { stated, actual },
            });
        }
        let [offset, size] =
            [common::ucode_array_offset_bytes, common::ucode_size_bytes].map(|it| header.wide(it));
        Ok(Self { bytes, payload: range(bytes, offset, size, "the firmware's payload")? })
    }

    /// The major and minor version of the header's layout.
    pub fn header_version(&self) -> (u32, u32) {
        let header = Record(self.bytes);
        (header.get(common::header_version_major), header.get(common::header_version_minor))
    }

    /// The firmware's own version, as Linux shows it.
    pub fn version(&self) -> u32 {
        Record(self.bytes).get(common::ucode_version)
    }

    /// Any member of a header in [`sys::firmware`](crate::sys::firmware), such as a start address.
    /// `None` if the file is too short for it.
    pub fn get(&self, member: Member) -> Option<u32> {
        member.get(self.bytes)
    }

    /// What the common header points to. Some kinds have parts outside it.
    pub fn payload(&self) -> &'a [u8] {
        self.payload
    }

    /// Cuts the file into the parts that Linux gives to the security processor.
    ///
    /// # Errors
    ///
    /// If the header's version is unknown for this kind, or a part lies outside the file.
    pub fn parts(&self, kind: Kind) -> Result<Parts<'a>, Error> {
        let unused = Part { role: Role::Microcode(0), bytes: &[] };
        let mut parts = Parts { file: *self, parts: [unused; MAX_PARTS], len: 0 };
        match kind {
            Kind::Sos | Kind::Toc | Kind::Ta | Kind::Asd => security::split(&mut parts, kind)?,
            _ => microcode::split(&mut parts, kind)?,
        }
        Ok(parts)
    }

    /// The figures in a `*_gpu_info.bin`, as [`Discovery::shape`](discovery::Discovery::shape)
    /// gives them.
    ///
    /// # Errors
    ///
    /// If this is no such file.
    pub fn shape(&self) -> Result<DeviceShape, Error> {
        use gpu_info_firmware_header_v1_0 as v1;
        let header = self.header(v1::SIZE)?;
        if self.header_version() != (1, 0)
            || header.get(common::header_size_bytes) as usize != v1::SIZE
            || header.get(v1::version_major) != 1
        {
            return Err(self.unknown_version(Kind::GpuInfo));
        }
        let info = Record::at(self.payload, 0, gpu_info::SIZE, "the GPU's figures")?;
        let counts = [1, info.get(gpu_info::gc_num_se), info.get(gpu_info::gc_num_sh_per_se)];
        let slots = info.get(gpu_info::gc_max_scratch_slots_per_cu);
        discovery::shape(counts, info.wide(gpu_info::gc_num_cu_per_sh), slots)
            .ok_or(Error::Malformed("a count is 0, or far too large"))
    }

    /// The stated size of a header is no guide: Vega 20's RLC gives 104 bytes, and uses 156.
    fn header(&self, size: usize) -> Result<Record<'a>, Truncated> {
        Record::at(self.bytes, 0, size, "the firmware's header")
    }

    /// `count` structs of `size` bytes each.
    fn list(
        &self,
        offset: u64,
        count: u32,
        size: usize,
    ) -> Result<impl Iterator<Item = Record<'a>> + use<'a>, Error> {
        if count as usize > MAX_PARTS {
            return Err(Error::TooManyParts);
        }
        let list = range(self.bytes, offset, u64::from(count) * size as u64, "the list of parts")?;
        Ok(list.chunks_exact(size).map(Record))
    }

    fn payload_offset(&self) -> u64 {
        Record(self.bytes).wide(common::ucode_array_offset_bytes)
    }

    fn unknown_version(&self, kind: Kind) -> Error {
        let (major, minor) = self.header_version();
        Error::Version { kind, major, minor }
    }
}

impl fmt::Debug for Firmware<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Firmware")
            .field("header_version", &self.header_version())
            .field("version", &self.version())
            .finish_non_exhaustive()
    }
}
