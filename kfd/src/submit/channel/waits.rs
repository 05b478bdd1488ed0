//! Putting in the ring what a submission must wait for.

use alloc::sync::Arc;

use kfd_abi::packet::Cursor;

use super::stamps::write_stamp;
use super::{Channel, Unusual, write_back_stopped};
use crate::engine::aql::{Aql, Work};
use crate::engine::command::{Command, Condition};
use crate::engine::{Encoder, Scope};
use crate::error::Result;
use crate::profile::log::STAMP_BYTES;
use crate::submit::activities;
use crate::submit::uses::Uses;
use crate::sync::counter::Counter;
use crate::sync::fault_log::Awaited;
use crate::sync::timeline::Point;

/// A poll and the acquire after it, on any engine.
const MAX_WAIT_DWORDS: usize = 24;

pub(super) fn reached(counter: &Counter, value: u64) -> Command<'static> {
    Command::Poll(counter.address(value), Condition::AtLeast(u64::from(value as u32)))
}

impl Channel {
    pub(crate) fn wait_for(&mut self, fence: Point) {
        self.fences.push(fence);
        self.unusual |= Unusual::FENCES;
    }

    /// Sends all waits, and makes room for a submission with a body of `dwords`.
    pub(super) fn send_waits(
        &mut self,
        mut unchecked: Option<&mut dyn Uses>,
        dwords: usize,
    ) -> Result<()> {
        loop {
            self.user.waits.wanted.clear();
            if let Some(uses) = &mut unchecked {
                // Whoever made this queue give the memory up may have written it.
                self.scope = Scope::System;
                uses.check(&mut self.user)?;
                write_back_stopped(&self.user.gpu, self.timeout)?;
                self.unusual.set(Unusual::FLUSHES, !self.user.flushes.registers().is_empty());
            }
            // Room for everything first, so that a time-out sends no wait.
            let (waits, own) =
                (self.user.waits.wanted.len() + self.fences.len(), dwords + self.overhead());
            let all = waits * self.wait_dwords() * if self.is_recorded() { 3 } else { 1 } + own;
            self.make_room(all.min(self.port.ring.dwords() / 2).max(own))?;
            self.send_fences()?;
            if self.send_wanted()? {
                break;
            }
        }
        self.make_room(dwords + self.overhead())
    }

    fn wait_dwords(&self) -> usize {
        match self.encoder() {
            Encoder::Aql(_) => Aql::dwords_for(MAX_WAIT_DWORDS),
            encoder => MAX_WAIT_DWORDS + encoder.padding(1),
        }
    }

    /// A fence that has failed fails this submission, and no later one.
    fn send_fences(&mut self) -> Result<()> {
        while let Some(fence) = self.fences.last().cloned() {
            let is_alive = self.send_wait(&fence)?;
            self.fences.pop();
            self.scope = Scope::System;
            if !is_alive {
                return fence.timeline.check(self.waiter().os());
            }
        }
        self.unusual -= Unusual::FENCES;
        Ok(())
    }

    /// Returns `false` if one has just been lost, so that the uses must be checked again.
    fn send_wanted(&mut self) -> Result<bool> {
        while let Some(point) = self.user.waits.wanted.pop() {
            if !self.send_wait(&point)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns `false`, and sends nothing, if the point is lost.
    fn send_wait(&mut self, point: &Point) -> Result<bool> {
        if point.is_on(self.timeline()) || self.user.waits.covers(&point.timeline, point.value) {
            return Ok(point.timeline.outcome(self.waiter().os(), point.value).is_ok());
        }
        point.timeline.check_flushed(point.value)?;
        point.timeline.counter.words.object.map_on(self.user.gpu.gpu())?;
        self.make_room(self.wait_dwords())?;
        if self.depend([point].into_iter().cloned().map(Awaited::Point)).is_err() {
            return Ok(false);
        }
        let stamps = self.take_stamps()?;
        let stamp = |channel: &mut Self, index: usize| match &stamps {
            Some(words) => {
                let word = words.address.wrapping_add((index * STAMP_BYTES) as u64);
                channel.send_with(&|encoder, out| write_stamp(encoder, out, word), false)
            }
            None => Ok(()),
        };
        stamp(self, 0)?;
        self.send(reached(&point.timeline.counter, point.value))?;
        stamp(self, 1)?;
        stamps
            .into_iter()
            .for_each(|it| self.log(Arc::new([activities::wait("queue")].into()), it));
        self.user.waits.note_sent(point.clone());
        Ok(true)
    }

    /// Notes that the coming submission stalls until these, so that it fails if one is lost.
    pub(super) fn depend(&self, awaited: impl Iterator<Item = Awaited> + Clone) -> Result<()> {
        let waiter = Point { timeline: self.timeline().clone(), value: self.last + 1 };
        self.waiter().faults.depend(&waiter, awaited)
    }

    /// Puts a command in the ring, with no fence after it. It may name only memory that outlives
    /// the queue.
    pub(super) fn send(&mut self, command: Command<'_>) -> Result<()> {
        self.send_with(
            &|encoder, out| encoder.command(out, command),
            matches!(command, Command::ForgetCode),
        )
    }

    /// Holds the next submission back until the enqueued launches have finished.
    pub(super) fn send_barrier(&mut self) -> Result<()> {
        let (word, value) = (self.port.memory.barrier_word(), self.barriers.wrapping_add(1));
        self.send_with(&|encoder, out| encoder.barrier(out, word, value), false)?;
        self.barriers = value;
        Ok(())
    }

    fn send_with(
        &mut self,
        write: &dyn Fn(&Encoder, &mut Cursor<'_>) -> Result<()>,
        on_every_xcc: bool,
    ) -> Result<()> {
        let (mut packets, most) = ([0; MAX_WAIT_DWORDS], self.wait_dwords());
        let mut out = Cursor::new(&mut packets);
        write(self.encoder(), &mut out)?;
        self.make_room(most)?;
        let (packets, port) = (out.written(), &mut self.port);
        let space = port.ring.space(most);
        let written = if let Encoder::Aql(aql) = &port.encoder {
            // SAFETY: the space is free, and an AQL ring only ever advances by whole slots.
            let mut writer = unsafe { aql.writer(space, &mut self.aql_caches) };
            match on_every_xcc {
                true => writer.on_every_xcc(packets)?,
                false => writer.work(Work::Pm4(packets), true)?,
            }
            writer.finish()?
        } else {
            let mut out = Cursor::new(space);
            out.extend(packets)?;
            port.encoder.pad(out.reserve(port.encoder.padding(packets.len()))?);
            out.position()
        };
        port.ring.advance(written);
        port.ring.publish();
        Ok(())
    }
}
