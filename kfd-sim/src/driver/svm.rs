//! Shared virtual memory: ranges of the client's own memory that GPUs see at the same address.
//!
//! Locations are remembered and reported, but pages never move.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, RwLock};

use kfd_abi::ioctl::*;
use kfd_hal::Errno;
use rangemap::RangeMap;

use super::machine::Machine;
use super::{Handlers, Outcome, device_by_id, refuse, require};
use crate::hazards::Caches;
use crate::memory::{Mapping, Memory, PAGE, user};
use crate::node::Node;
use crate::sync::{lock, read, write};
use crate::{Cause, Report};

const UNDEFINED: u32 = KFD_IOCTL_SVM_LOCATION_UNDEFINED;

/// Keeps these pages' physical numbers apart from the store's.
const PHYSICAL_BASE: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Attributes {
    preferred: u32,
    prefetched: u32,
    flags: u32,
    granularity: u32,
    /// A bit for each GPU.
    access: u64,
    access_in_place: u64,
    /// The queues whose save area is here.
    queues: u32,
}

impl Attributes {
    fn initial(host: &Handlers) -> Self {
        let able = host.config.nodes.iter().filter(|node| node.svm && !node.hidden);
        let everyone = able.fold(0, |bits, node| bits | 1 << node.index);
        Self {
            preferred: UNDEFINED,
            prefetched: UNDEFINED,
            flags: KFD_IOCTL_SVM_FLAG_HOST_ACCESS | KFD_IOCTL_SVM_FLAG_COHERENT,
            granularity: 9,
            access: if host.xnack.load(SeqCst) { everyone } else { 0 },
            access_in_place: 0,
            queues: 0,
        }
    }

    fn admits(&self, node: &Node) -> bool {
        (self.access | self.access_in_place) & 1 << node.index != 0
    }

    /// `svm_range_check_attr` and `svm_range_apply_attrs`.
    fn apply(&mut self, machine: &Machine, attribute: &kfd_ioctl_svm_attribute) -> Outcome {
        let (kind, value) = (attribute.type_, attribute.value);
        let gpu = || {
            let node = &device_by_id(machine, value)?.node;
            require!(node.svm, EINVAL, "GPU {value} does not support shared virtual memory");
            Ok(1_u64 << node.index)
        };
        match kind {
            KFD_IOCTL_SVM_ATTR_PREFERRED_LOC | KFD_IOCTL_SVM_ATTR_PREFETCH_LOC => {
                let is_preference = kind == KFD_IOCTL_SVM_ATTR_PREFERRED_LOC;
                if value != KFD_IOCTL_SVM_LOCATION_SYSMEM && !(is_preference && value == UNDEFINED)
                {
                    gpu()?;
                }
                *(if is_preference { &mut self.preferred } else { &mut self.prefetched }) = value;
            }
            KFD_IOCTL_SVM_ATTR_ACCESS
            | KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE
            | KFD_IOCTL_SVM_ATTR_NO_ACCESS => {
                let gpu = gpu()?;
                let set = |bits: u64, on: bool| if on { bits | gpu } else { bits & !gpu };
                self.access = set(self.access, kind == KFD_IOCTL_SVM_ATTR_ACCESS);
                self.access_in_place =
                    set(self.access_in_place, kind == KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE);
            }
            KFD_IOCTL_SVM_ATTR_SET_FLAGS => self.flags |= value,
            KFD_IOCTL_SVM_ATTR_CLR_FLAGS => self.flags &= !value,
            KFD_IOCTL_SVM_ATTR_GRANULARITY => self.granularity = value.min(0x3f),
            _ => return refuse(Errno::EINVAL, format!("there is no attribute {kind}")),
        }
        Ok(())
    }

    /// Whether `node`'s L2 keeps the pages (`svm_range_get_pte_flags`, for system memory).
    fn is_cached(&self, node: &Node) -> bool {
        let has = |flag: u32| self.flags & flag != 0;
        match node.chip.gc {
            (12, ..) => true,
            (9, 4, 3..) if !node.apu => false,
            _ if node.chip.has_xccs() => !has(KFD_IOCTL_SVM_FLAG_EXT_COHERENT),
            _ => !has(KFD_IOCTL_SVM_FLAG_COHERENT | KFD_IOCTL_SVM_FLAG_EXT_COHERENT),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Svm(RwLock<RangeMap<u64, Attributes>>);

/// The parts of `range` that have attributes.
fn pieces(ranges: &RangeMap<u64, Attributes>, range: &Range<u64>) -> Vec<(Range<u64>, Attributes)> {
    let clip = |piece: &Range<u64>| piece.start.max(range.start)..piece.end.min(range.end);
    ranges.overlapping(range).map(|(piece, attributes)| (clip(piece), *attributes)).collect()
}

impl Svm {
    pub(super) fn overlaps(&self, range: Range<u64>) -> bool {
        read(&self.0).overlaps(&range)
    }

    /// What `node` sees at `address`, where it has no buffer object.
    pub(crate) fn translate(
        &self,
        host: &Handlers,
        node: &Node,
        address: u64,
    ) -> Option<Arc<Mapping>> {
        let found =
            read(&self.0).get_key_value(&address).map(|(range, found)| (range.clone(), *found));
        let (range, attributes) = found.or_else(|| {
            // With XNACK, a fault on any ordinary page makes a range for it.
            let page = address / PAGE * PAGE..(address / PAGE * PAGE).checked_add(PAGE)?;
            let is_ordinary =
                || !host.cpu_mappings.shows_device_memory(&page) && page.end <= 1 << 47;
            (host.xnack.load(SeqCst) && is_ordinary()).then(|| (page, Attributes::initial(host)))
        })?;
        attributes.admits(node).then(|| {
            Arc::new(Mapping {
                start: range.start,
                end: range.end,
                memory: Memory::User {
                    address: range.start,
                    physical: PHYSICAL_BASE + range.start,
                },
                handle: None,
                writable: attributes.flags & KFD_IOCTL_SVM_FLAG_GPU_RO == 0,
                executable: attributes.flags & KFD_IOCTL_SVM_FLAG_GPU_EXEC != 0,
                cached: attributes.is_cached(node),
                across_pcie: !node.apu,
            })
        })
    }

    /// Whether `range` can be a queue's save area (`kfd_queue_buffer_svm_get`).
    pub(super) fn is_always_mapped(&self, node: &Node, range: &Range<u64>) -> bool {
        let ranges = read(&self.0);
        let is_fit = |found: &Attributes| {
            found.admits(node) && found.flags & KFD_IOCTL_SVM_FLAG_GPU_ALWAYS_MAPPED != 0
        };
        ranges.gaps(range).next().is_none()
            && ranges.overlapping(range).all(|(_, found)| is_fit(found))
    }

    /// Counts a queue that starts or ceases to have its save area in `range`.
    pub(super) fn count_queue(&self, range: &Range<u64>, change: i32) {
        let mut ranges = write(&self.0);
        for (piece, found) in pieces(&ranges, range) {
            ranges.insert(
                piece,
                Attributes { queues: found.queues.saturating_add_signed(change), ..found },
            );
        }
    }
}

/// Changing a range's mapping flushes the GPUs' caches.
fn remap(machine: &Machine) {
    machine.gpus.unmappings.fetch_add(1, SeqCst);
    machine.gpus.devices.iter().map(|device| &device.caches).for_each(Caches::invalidate_l2);
}

/// Drops the attributes of memory that is gone. Returns its address if a queue needed it.
pub(super) fn forget(machine: &Machine, range: Range<u64>) -> Option<u64> {
    let mut ranges = write(&machine.host.svm.0);
    let lost = pieces(&ranges, &range);
    if !lost.is_empty() {
        ranges.remove(range);
        remap(machine);
    }
    lost.iter().find(|(_, attributes)| attributes.queues > 0).map(|(piece, _)| piece.start)
}

/// `svm_range_unmap_from_cpu` stops all of the process's queues when one loses its save area.
pub(super) fn evict_if(machine: &Machine, lost_save_area: Option<u64>) {
    let Some(address) = lost_save_area else { return };
    for device in machine.visible_devices() {
        let message = "a live queue's save area was unmapped, which stops every queue; destroy the queue first";
        machine
            .gpus
            .raise(device, Report::new(Cause::UnfitQueueBuffer, message).at_address(address));
        device.evicted.store(true, SeqCst);
    }
}

fn set(machine: &Machine, range: Range<u64>, changes: &[kfd_ioctl_svm_attribute]) -> Outcome {
    let mut ranges = write(&machine.host.svm.0);
    let mut parts = pieces(&ranges, &range);
    parts.extend(ranges.gaps(&range).map(|gap| (gap, Attributes::initial(&machine.host))));
    for (_, attributes) in &mut parts {
        changes.iter().try_for_each(|change| attributes.apply(machine, change))?;
    }
    ranges.extend(parts);
    remap(machine);
    Ok(())
}

/// `svm_range_get_attr`: an answer is what all parts of the range agree on.
fn get(machine: &Machine, range: Range<u64>, questions: &mut [kfd_ioctl_svm_attribute]) -> Outcome {
    let mut parts: Vec<_> =
        pieces(&read(&machine.host.svm.0), &range).into_iter().map(|(_, part)| part).collect();
    if parts.is_empty() {
        parts.push(Attributes::initial(&machine.host));
    }
    let merge = |field: fn(&Attributes) -> u32, join: fn(u32, u32) -> u32| {
        parts.iter().map(field).reduce(join).unwrap_or(UNDEFINED)
    };
    let agreed = |one, other| if one == other { one } else { UNDEFINED };
    for question in questions {
        question.value = match question.type_ {
            KFD_IOCTL_SVM_ATTR_PREFERRED_LOC => merge(|part| part.preferred, agreed),
            KFD_IOCTL_SVM_ATTR_PREFETCH_LOC => merge(|part| part.prefetched, agreed),
            KFD_IOCTL_SVM_ATTR_SET_FLAGS => merge(|part| part.flags, |one, other| one & other),
            KFD_IOCTL_SVM_ATTR_CLR_FLAGS => merge(|part| !part.flags, |one, other| one & other),
            KFD_IOCTL_SVM_ATTR_GRANULARITY => merge(|part| part.granularity, u32::min),
            KFD_IOCTL_SVM_ATTR_ACCESS => {
                let gpu = 1 << device_by_id(machine, question.value)?.node.index;
                if parts.iter().any(|part| part.access & gpu == 0) {
                    question.type_ = match parts.iter().all(|part| part.access_in_place & gpu != 0)
                    {
                        true => KFD_IOCTL_SVM_ATTR_ACCESS_IN_PLACE,
                        false => KFD_IOCTL_SVM_ATTR_NO_ACCESS,
                    };
                }
                question.value
            }
            other => return refuse(Errno::EINVAL, format!("attribute {other} cannot be queried")),
        };
    }
    Ok(())
}

/// The attributes follow `args` in the `size` bytes at `argument`.
pub(super) fn ioctl(
    machine: &Machine,
    args: &mut kfd_ioctl_svm_args,
    argument: u64,
    size: usize,
) -> Outcome {
    require!(!machine.options().lacks_svm, EPERM, "the kernel was built without SVM");
    let (start, count) = (args.start_addr, args.nattr as usize);
    let needed = size_of_val(args) + count * size_of::<kfd_ioctl_svm_attribute>();
    require!(
        size >= needed,
        EINVAL,
        "{count} attributes need a request of size {needed}, not {size}"
    );
    let is_aligned = start != 0 && args.size != 0 && (start | args.size).is_multiple_of(PAGE);
    require!(is_aligned, EINVAL, "{:#x} bytes at {start:#x} are not whole pages", args.size);
    let list = argument + size_of_val(args) as u64;
    let mut attributes = user::get_array(list, count)?;

    let process = lock(&machine.process);
    let range = start..start.saturating_add(args.size);
    let is_ordinary = user::check_mapped(start, args.size).is_ok()
        && !machine.host.cpu_mappings.shows_device_memory(&range);
    require!(is_ordinary, EFAULT, "{range:#x?} has a hole or a device mapping");
    let is_taken = machine
        .gpus
        .devices
        .iter()
        .any(|device| device.page_table.overlap(range.clone()).is_some());
    require!(!is_taken, EADDRINUSE, "{range:#x?} overlaps a buffer object");
    match args.op {
        KFD_IOCTL_SVM_OP_SET_ATTR => {
            require!(
                process.devices.iter().any(|device| device.vm.is_some()),
                EINVAL,
                "no GPU has been acquired"
            );
            set(machine, range, &attributes)
        }
        KFD_IOCTL_SVM_OP_GET_ATTR => {
            get(machine, range, &mut attributes)?;
            Ok(user::put(list, &attributes[..])?)
        }
        other => refuse(Errno::EINVAL, format!("there is no operation {other}")),
    }
}
