//! Chooses the code objects of a file that suit a device.

#[cfg(feature = "compression")]
use alloc::vec::Vec;
use core::ops::Deref;

use crate::compatibility::Distance;
use crate::container::walk;
use crate::{DeviceIsa, Error, Found, TargetSet, header};

/// The bytes of a chosen code object: part of its file, unless they had to be unpacked.
#[derive(Clone, Debug)]
pub struct Selected<'a>(Bytes<'a>);

/// A `Cow` would need an allocator even where nothing is unpacked.
#[derive(Clone, Debug)]
enum Bytes<'a> {
    InFile(&'a [u8]),
    #[cfg(feature = "compression")]
    Unpacked(Vec<u8>),
}

impl Selected<'_> {
    /// The bytes, which are copied only if they are part of the file.
    #[cfg(feature = "compression")]
    pub fn into_owned(self) -> Vec<u8> {
        match self.0 {
            Bytes::InFile(bytes) => bytes.to_vec(),
            Bytes::Unpacked(bytes) => bytes,
        }
    }

    #[cfg(feature = "compression")]
    fn unpacked(bytes: &[u8]) -> Result<Self, Error> {
        let (mut copy, size) = (Vec::new(), bytes.len());
        copy.try_reserve_exact(size).map_err(|_| Error::OutOfMemory { size: size as u64 })?;
        copy.extend_from_slice(bytes);
        Ok(Self(Bytes::Unpacked(copy)))
    }

    #[cfg(not(feature = "compression"))]
    fn unpacked(_: &[u8]) -> Result<Self, Error> {
        unreachable!("nothing is unpacked without the feature")
    }
}

impl Deref for Selected<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::InFile(bytes) => bytes,
            #[cfg(feature = "compression")]
            Bytes::Unpacked(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Selected<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Calls `each` with the code objects in `file` that suit `device` best, in the file's order.
///
/// `file` is a bare code object, an offload bundle (compressed or not), an LLVM offload binary,
/// a host library, object or archive that holds any number of these, or a `.kpack` file.
/// Each bundle gives its one
/// best object; of the objects outside bundles, all the best are given, last. Code for the
/// processor itself beats generic code, which beats a sibling's; then code built for the device's
/// xnack and sramecc modes beats code for any. An object that is damaged or unsupported is passed
/// over. Each one given is accepted by [`CodeObject::parse`](crate::CodeObject::parse).
///
/// # Errors
///
/// If a container is damaged, or no suitable object has a kernel. The error says what the file
/// holds instead. `each` may have been called by then.
pub fn select<'a>(
    file: &'a [u8],
    device: &DeviceIsa,
    mut each: impl FnMut(Selected<'a>),
) -> Result<(), Error> {
    Selection::run(file, device, &mut |bytes, _| each(bytes))
}

/// The first object that [`select`] gives which has a kernel: all there is, unless `file` is a
/// library built from several sources.
///
/// # Errors
///
/// As [`select`].
pub fn select_first<'a>(file: &'a [u8], device: &DeviceIsa) -> Result<Selected<'a>, Error> {
    let mut first = None;
    Selection::run(file, device, &mut |bytes, has_kernels| {
        if has_kernels && first.is_none() {
            first = Some(bytes);
        }
    })?;
    first.ok_or(Error::NoKernel)
}

struct Candidate<'a> {
    bytes: Selected<'a>,
    distance: Distance,
    has_kernels: bool,
}

/// How well an error explains why nothing was chosen. The highest is reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    UnusableObject,
    OtherGpus,
    OtherMode,
    UnusableForThisGpu,
    NoKernel,
}

struct Selection<'a, 's> {
    file: &'a [u8],
    device: &'s DeviceIsa,
    each: &'s mut dyn FnMut(Selected<'a>, bool),
    /// The bundle being walked, and its best object so far.
    bundle: Option<usize>,
    best_in_bundle: Option<Candidate<'a>>,
    best_outside_bundles: Option<Distance>,
    gave_kernels: bool,
    other_gpus: TargetSet,
    failure: Option<(Relevance, Error)>,
}

impl<'a, 's> Selection<'a, 's> {
    fn run(
        file: &'a [u8],
        device: &'s DeviceIsa,
        each: &'s mut dyn FnMut(Selected<'a>, bool),
    ) -> Result<(), Error> {
        let mut this = Self {
            file,
            device,
            each,
            bundle: None,
            best_in_bundle: None,
            best_outside_bundles: None,
            gave_kernels: false,
            other_gpus: TargetSet::default(),
            failure: None,
        };
        walk(file, &mut |found| this.consider(found))?;
        this.finish_bundle();
        // Remembering these would take memory, so they are found again.
        if this.best_outside_bundles.is_some() {
            walk(file, &mut |found| this.give_if_best_outside_bundles(found))?;
        }
        match this.failure {
            _ if this.gave_kernels => Ok(()),
            Some((Relevance::OtherGpus, _)) => {
                Err(Error::WrongGpu { held: this.other_gpus, device: *device })
            }
            Some((_, error)) => Err(error),
            None => Err(Error::EmptyContainer),
        }
    }

    fn consider(&mut self, found: &Found<'_>) -> Result<(), Error> {
        if found.bundle != self.bundle {
            self.finish_bundle();
            self.bundle = found.bundle;
        }
        let Some((distance, has_kernels)) = self.judge(found) else { return Ok(()) };
        if found.bundle.is_none() {
            self.best_outside_bundles =
                Some(self.best_outside_bundles.map_or(distance, |best| best.min(distance)));
        } else if self.best_in_bundle.as_ref().is_none_or(|best| distance < best.distance) {
            self.best_in_bundle =
                Some(Candidate { bytes: self.keep(found)?, distance, has_kernels });
        }
        Ok(())
    }

    fn finish_bundle(&mut self) {
        if let Some(best) = self.best_in_bundle.take() {
            self.give(best.bytes, best.has_kernels);
        }
    }

    fn give_if_best_outside_bundles(&mut self, found: &Found<'_>) -> Result<(), Error> {
        if found.bundle.is_none()
            && let Some((distance, has_kernels)) = self.judge(found)
            && Some(distance) == self.best_outside_bundles
        {
            self.give(self.keep(found)?, has_kernels);
        }
        Ok(())
    }

    #[inline(never)]
    fn give(&mut self, bytes: Selected<'a>, has_kernels: bool) {
        self.gave_kernels |= has_kernels;
        self.note(Relevance::NoKernel, Error::NoKernel);
        (self.each)(bytes, has_kernels);
    }

    /// How well the object suits, and whether it has kernels. If it does not suit, notes why.
    fn judge(&mut self, found: &Found<'_>) -> Option<(Distance, bool)> {
        let (relevance, error) = match header::any_elf(found.bytes).and_then(header::check) {
            Ok(id) => match self.device.distance(id) {
                Ok(distance) => match found.parse() {
                    Ok(object) => return Some((distance, object.kernel_names().next().is_some())),
                    Err(error) => (Relevance::UnusableForThisGpu, error),
                },
                Err(error @ Error::WrongMode { .. }) => (Relevance::OtherMode, error),
                Err(error) => {
                    self.other_gpus.insert(id.target);
                    (Relevance::OtherGpus, error)
                }
            },
            Err(error)
                if found
                    .labelled_target()
                    .is_some_and(|target| self.device.target().runs(target)) =>
            {
                (Relevance::UnusableForThisGpu, error)
            }
            Err(error) => (Relevance::UnusableObject, error),
        };
        self.note(relevance, error);
        None
    }

    #[inline(never)]
    fn note(&mut self, relevance: Relevance, error: Error) {
        if self.failure.is_none_or(|(noted, _)| noted < relevance) {
            self.failure = Some((relevance, error));
        }
    }

    #[inline(never)]
    fn keep(&self, found: &Found<'_>) -> Result<Selected<'a>, Error> {
        match found.offset {
            Some(offset) => Ok(Selected(Bytes::InFile(&self.file[offset..][..found.bytes.len()]))),
            None => Selected::unpacked(found.bytes),
        }
    }
}
