//! The calls about the process itself: its end, its heap and its commands.

use alloc::{string::String, vec::Vec};
use core::cell::RefCell;

use super::{Port, opcode, server::Services};
use crate::{Error, Exit, Host, strings::until_nul};

pub(super) async fn end(port: &mut Port<'_>, host: &RefCell<Host>) {
    // The device first makes sure that someone listens.
    port.answer(|_| 0).await;
    let status = port.receive().await[0][0] as i32;
    let exit = if port.opcode() == opcode::ABORT { Exit::Abort } else { Exit::Status(status) };
    host.borrow_mut().exit = Some(exit);
}

pub(super) async fn malloc(port: &mut Port<'_>, services: &Services<'_>) {
    let allocate = |bytes: u64| {
        let address = services.heap.borrow_mut().as_mut()?.allocate(bytes.max(1))?;
        services.allocated.borrow_mut().insert(address);
        Some(address)
    };
    port.answer(|packet| allocate(packet[0]).unwrap_or(0)).await;
}

pub(super) async fn free(port: &mut Port<'_>, services: &Services<'_>) -> Result<(), Error> {
    for [address, ..] in port.receive().await {
        match services.heap.borrow_mut().as_mut() {
            _ if address == 0 => {}
            Some(heap) if services.allocated.borrow_mut().remove(&address) => heap.free(address),
            _ => return Err(Error::InvalidFree { address }),
        }
    }
    Ok(())
}

pub(super) async fn system(port: &mut Port<'_>, host: &RefCell<Host>) -> Result<(), Error> {
    const SHOWN_BYTES: usize = 200;
    let run = |command: &Vec<u8>| match (&mut host.borrow_mut().shell, until_nul(command)) {
        (Some(shell), command) => Ok([shell(command) as u64]),
        (None, command) => {
            let command = String::from_utf8_lossy(&command[..command.len().min(SHOWN_BYTES)]);
            Err(Error::SystemRefused { command: command.into_owned() })
        }
    };
    let statuses: Vec<_> = port.receive_blobs().await?.iter().map(run).collect::<Result<_, _>>()?;
    port.send(statuses).await;
    Ok(())
}

pub(super) async fn refuse_function(port: &mut Port<'_>) -> Result<(), Error> {
    port.receive_blobs().await?;
    Err(Error::FunctionCall { address: port.receive().await[0][0] })
}
