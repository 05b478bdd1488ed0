//! Finds the code objects in a file, however they are wrapped.

mod compressed;
mod host;
mod kpack;
#[cfg(feature = "compression")]
mod kpack_archive;
mod offload;
mod size;
#[cfg(feature = "compression")]
mod unpack;

use kfd_abi::{Target, elf};

pub use self::size::stated_size;
use crate::bytes::{Budget, at_most};
use crate::format::Format;
use crate::{CodeObject, Error, Name, header, limits};

/// What most closely wraps a code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Container {
    /// Nothing: it is the file.
    None,
    /// A clang offload bundle.
    Bundle,
    /// A clang offload bundle that was compressed.
    CompressedBundle,
    /// An LLVM offload binary.
    OffloadBinary,
    /// A host library, object or archive.
    Host,
    /// One of ROCm's `.kpack` archives.
    Kpack,
}

/// Device code that [`for_each_object`] found. It may be for any GPU, or be no code object at all.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Found<'a> {
    /// Its bytes.
    pub bytes: &'a [u8],
    /// Where they start in the file; `None` if they were unpacked.
    pub offset: Option<usize>,
    /// What most closely wraps it.
    pub container: Container,
    /// Which of the file's bundles holds it, counted from 0.
    pub bundle: Option<usize>,
    /// What the container calls it, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
    pub label: Option<Name<'a>>,
}

impl<'a> Found<'a> {
    /// [`CodeObject::parse`] on its bytes.
    ///
    /// # Errors
    ///
    /// If it is bitcode, too old, for another vendor, and so on.
    pub fn parse(&self) -> Result<CodeObject<'a>, Error> {
        CodeObject::parse(self.bytes)
    }

    /// The target that the container's label names. An object's own header has the last word.
    pub fn labelled_target(&self) -> Option<Target> {
        let processor = self.label?.as_bytes().split(|&byte| byte == b':').next()?;
        Target::KNOWN.iter().copied().find(|target| processor.ends_with(target.name().as_bytes()))
    }
}

impl core::fmt::Debug for Found<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Found")
            .field("offset", &self.offset)
            .field("container", &self.container)
            .field("label", &self.label)
            .finish_non_exhaustive()
    }
}

/// Calls `each` with all the device code in `file`, in order. It takes the same files as
/// [`select`](crate::select), and copies nothing but what it unpacks, a bundle at a time.
///
/// ```
/// # let file = include_bytes!("../../generated/saxpy.hsaco");
/// kfd_elf_loader::for_each_object(file, |found| {
///     let object = found.parse()?;
///     println!("{}: {} kernels", object.target_id(), object.kernel_names().count());
///     Ok::<(), kfd_elf_loader::Error>(())
/// })?;
/// # Ok::<(), kfd_elf_loader::Error>(())
/// ```
///
/// # Errors
///
/// The first that `each` returns; or if `file` is of no known format, has a damaged container,
/// or holds no device code.
pub fn for_each_object<E: From<Error>>(
    file: &[u8],
    mut each: impl FnMut(&Found<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut callers_error = None;
    let walked = walk(file, &mut |found| {
        each(found).map_err(|error| {
            callers_error = Some(error);
            // Any error stops the walk; this one is never seen.
            Error::EmptyContainer
        })
    });
    callers_error.map_or(walked.map_err(E::from), Err)
}

type Visitor<'v> = dyn FnMut(&Found<'_>) -> Result<(), Error> + 'v;

pub(crate) fn walk(file: &[u8], visitor: &mut Visitor<'_>) -> Result<(), Error> {
    let mut walker = Walker::new(file, visitor);
    let place = Place { container: Container::None, bundle: None, label: None, depth: 0 };
    let mut nothing_found = Error::EmptyContainer;
    if Format::of(file).is_some_and(|format| format != Format::Elf) {
        walker.sequence(file, place)?;
    } else if file.starts_with(kpack::MAGIC) {
        walker.kpack(place.inside(Container::Kpack)?)?;
    } else if file.starts_with(host::ARCHIVE_MAGIC) {
        walker.scan(file, place.inside(Container::Host)?)?;
    } else {
        let header = header::any_elf(file)?;
        match header::machine(header) {
            elf::EM_AMDGPU => walker.object(file, place)?,
            machine => {
                let why = walker.host(header, place.inside(Container::Host)?)?;
                nothing_found = why.unwrap_or(Error::HostBinary { machine });
            }
        }
    }
    if walker.objects == 0 { Err(nothing_found) } else { Ok(()) }
}

/// What is known about some bytes from the containers around them.
#[derive(Clone, Copy)]
struct Place<'a> {
    container: Container,
    bundle: Option<usize>,
    label: Option<Name<'a>>,
    depth: u64,
}

impl Place<'_> {
    fn inside(self, container: Container) -> Result<Self, Error> {
        let depth = at_most(self.depth + 1, limits::NESTING, "containers inside one another")?;
        Ok(Self { container, depth, ..self })
    }
}

struct Walker<'w> {
    file: &'w [u8],
    visitor: &'w mut Visitor<'w>,
    bundles: usize,
    objects: u64,
    records: Budget,
    unpacked: Budget,
}

impl<'w> Walker<'w> {
    fn new(file: &'w [u8], visitor: &'w mut Visitor<'w>) -> Self {
        let unpackable = (file.len() as u64).saturating_mul(limits::UNPACKED_RATIO);
        Self {
            file,
            visitor,
            bundles: 0,
            objects: 0,
            records: Budget::new(limits::RECORDS, "sections and container entries"),
            unpacked: Budget::new(
                unpackable.saturating_add(limits::UNPACKED_ALLOWANCE_BYTES),
                "unpacked bytes, out of proportion to its size",
            ),
        }
    }

    /// Containers one after another, with zeros between them.
    fn sequence(&mut self, mut bytes: &[u8], place: Place<'_>) -> Result<(), Error> {
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            bytes = &bytes[start..];
            let Some(format) = Format::of(bytes) else {
                // Not padding and no container: a newline, a signature, another vendor's code.
                return self.scan(bytes, place);
            };
            bytes = &bytes[self.container(format, bytes, place)?..];
        }
        Ok(())
    }

    /// Walks the container that `bytes` starts with, and gives its size.
    fn container(
        &mut self,
        format: Format,
        bytes: &[u8],
        place: Place<'_>,
    ) -> Result<usize, Error> {
        self.records.spend(1)?;
        match format {
            Format::Elf => self.embedded_elf(bytes, place),
            Format::Bundle => self.bundle(bytes, place.inside(Container::Bundle)?),
            Format::CompressedBundle => {
                self.compressed_bundle(bytes, place.inside(Container::CompressedBundle)?)
            }
            Format::OffloadBinary => {
                self.offload_binary(bytes, place.inside(Container::OffloadBinary)?)
            }
        }
    }

    /// What a container's entry holds: device code, or further containers.
    fn entry(&mut self, bytes: &[u8], place: Place<'_>) -> Result<(), Error> {
        match Format::of(bytes) {
            None | Some(Format::Elf) => self.object(bytes, place),
            Some(_) => self.sequence(bytes, place),
        }
    }

    fn object(&mut self, bytes: &[u8], place: Place<'_>) -> Result<(), Error> {
        self.objects = at_most(self.objects + 1, limits::OBJECTS, "code objects")?;
        let offset = bytes.as_ptr().addr().checked_sub(self.file.as_ptr().addr());
        let offset = offset.filter(|&offset| offset < self.file.len());
        let Place { container, bundle, label, .. } = place;
        (self.visitor)(&Found { bytes, offset, container, bundle, label })
    }
}
