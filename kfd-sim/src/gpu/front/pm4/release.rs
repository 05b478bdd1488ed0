//! RELEASE_MEM: what it must look like, and what it does at the end of the pipe.

use kfd_pm4::layout::release_mem::{DataSel, DstSel, EventIndex, IntSel};
use kfd_pm4::{CachePolicy, EventType, ReleaseEvent, ReleaseMem};

use super::xccs;
use crate::gpu::cache_actions::CacheActions;
use crate::gpu::port::Route;
use crate::gpu::queue::{Place, Turn};
use crate::gpu::transfer::aligned;
use crate::gpu::{Step, bad_packet, not_modelled};
use crate::hazards::Xccs;
use crate::{Cause, Report};

/// A release in the pipe.
#[derive(Debug)]
pub(super) struct Release {
    packet: ReleaseMem,
    place: Place,
    xccs: Xccs,
    tick: u64,
    ends_submission: bool,
}

impl Release {
    pub(super) fn new(
        turn: &mut Turn<'_>,
        packet: ReleaseMem,
        ends_submission: bool,
    ) -> Step<Self> {
        check_release(turn, &packet)?;
        if (packet.control.data_sel(), packet.control.int_sel()) != (DataSel::NONE, IntSel::NONE) {
            xccs::check_happens_once(turn, "writes or interrupts when its own work is done");
            xccs::check_covers_launches(turn);
        }
        let (place, tick) = (turn.place.unwrap_or_default(), turn.port.device.races.tick());
        Ok(Self { packet, place, xccs: turn.port.xccs(), tick, ends_submission })
    }

    pub(super) fn perform(self, turn: &mut Turn<'_>) -> Step {
        let (gpus, device) = (turn.port.gpus, turn.port.device);
        let Self { packet, place, xccs, tick, ends_submission } = self;
        turn.place = Some(place);
        turn.port.act_on(xccs);
        turn.port.act_for(None);
        CacheActions::from_release(device, packet.event).apply(turn);
        turn.publish()?;

        let (data, address) = (packet.control.data_sel(), packet.address.get());
        let interrupts =
            !matches!(packet.control.int_sel(), IntSel::NONE | IntSel::SEND_DATA_AND_WRITE_CONFIRM);
        // In the middle of a submission, a plain write is a barrier and not news for the host.
        // Nor is an interrupt that writes nothing and names no event, as before tinygrad's timestamps.
        let tells_host = match data {
            DataSel::NONE => interrupts && packet.context != 0,
            _ => interrupts || ends_submission,
        };
        if let Some((address, writer)) =
            tells_host.then(|| device.unreleased.visible_to_host(turn.queue.id, tick)).flatten()
        {
            let name = writer.work.name.escape_debug();
            let remedy = match turn.queue.is_aql() {
                true => "give an earlier packet a release at system scope",
                false => "release with a write-back",
            };
            let message = format!(
                "the host is told of the end of {name}, whose writes may still be in L2; {remedy}"
            );
            turn.port
                .hazards()
                .push(Report::new(Cause::MissingRelease, message).at_address(address));
        }
        if tells_host && data != DataSel::NONE {
            check_value_leaves_l2(turn, &packet)?;
        }
        if !turn.raise_hazards() {
            return Ok(());
        }
        match data {
            DataSel::NONE => {}
            DataSel::SEND_32_BIT_LOW => {
                turn.port.write_word(Route::Signal, address, 4, packet.data)?
            }
            DataSel::SEND_64_BIT_DATA => {
                turn.port.write_word(Route::Signal, address, 8, packet.data)?
            }
            _ => turn.port.write_word(Route::Signal, address, 8, gpus.clock())?,
        }
        // `event_interrupt_isr_v9` and `_v11` drop these.
        let chip = device.node.chip;
        let is_dropped = (chip.is_gfx9() && packet.context == 0)
            || (chip.has_mes() && packet.context >> 24 & 1 != 0);
        if interrupts && !is_dropped {
            gpus.host.interrupt(packet.context);
        }
        Ok(())
    }
}

/// GFX9 writes a release's value after its cache actions, and through L2. libkfd lost fences so.
fn check_value_leaves_l2(turn: &mut Turn<'_>, packet: &ReleaseMem) -> Step {
    let ReleaseEvent::Gfx9(event) = packet.event else { return Ok(()) };
    let mapping = turn.port.mapping(packet.address.get(), "a write to")?;
    if mapping.cached && mapping.is_host_visible() && event.cache_policy() != CachePolicy::BYPASS {
        turn.port.hazard(
            Cause::MissingRelease,
            "the release's own value may stay in L2, unseen by the host; put it in UNCACHED memory",
        );
    }
    Ok(())
}

fn check_release(turn: &Turn<'_>, packet: &ReleaseMem) -> Step {
    if !turn.queue.has_eop_buffer {
        let message = "RELEASE_MEM needs the queue's EOP buffer, whose address is 0";
        return Err(Report::new(Cause::PageFault, message).at_address(0));
    }
    let (event, index) = match packet.event {
        ReleaseEvent::Gfx9(event) => (event.event_type(), event.event_index()),
        ReleaseEvent::Gfx10(event) => (event.event_type(), event.event_index()),
        _ => return not_modelled("this generation's RELEASE_MEM"),
    };
    let wanted = match event {
        EventType::CACHE_FLUSH_AND_INV_TS_EVENT
        | EventType::CACHE_FLUSH_TS
        | EventType::BOTTOM_OF_PIPE_TS => EventIndex::END_OF_PIPE,
        EventType::CS_DONE => EventIndex::SHADER_DONE,
        _ => return bad_packet(format!("{event:?} is not an event at the end of a compute pipe")),
    };
    let control = packet.control;
    if index != wanted {
        return bad_packet(format!("{event:?} needs the event index {wanted:?}, not {index:?}"));
    } else if !matches!(control.dst_sel(), DstSel::MEMORY_CONTROLLER | DstSel::TC_L2) {
        return not_modelled(format!("a release to {:?}", control.dst_sel()));
    } else if control.int_sel().get() > IntSel::UNCONDITIONALLY_SEND_INT_CTXID.get() {
        return not_modelled(format!("a release with {:?}", control.int_sel()));
    }
    let size = match control.data_sel() {
        DataSel::NONE => 1,
        DataSel::SEND_32_BIT_LOW => 4,
        DataSel::SEND_64_BIT_DATA
        | DataSel::SEND_GPU_CLOCK_COUNTER
        | DataSel::SEND_SYSTEM_CLOCK_COUNTER => 8,
        other => return not_modelled(format!("a release of {other:?}")),
    };
    aligned("the release's address", packet.address.get(), size).map(drop)
}
