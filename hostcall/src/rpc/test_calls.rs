//! The calls that LLVM's own test suite expects of a loader.

use alloc::vec::Vec;

use super::Port;
use crate::Error;

/// Goes through every order of two steps. Each send carries the last value seen, plus one.
pub(super) async fn interface(port: &mut Port<'_>) {
    let ends_receiving = port.receive().await[0][0] != 0;
    let mut values = Vec::new();
    for step in "rsrsrrss".chars().chain([if ends_receiving { 'r' } else { 's' }]) {
        if step == 'r' {
            values = port.receive().await.iter().map(|packet| packet[0]).collect();
        } else {
            values.iter_mut().for_each(|value: &mut u64| *value = value.wrapping_add(1));
            port.send(values.iter().map(|&value| [value])).await;
        }
    }
}

pub(super) async fn echo(port: &mut Port<'_>) -> Result<(), Error> {
    let blobs = port.receive_blobs().await?;
    port.send_blobs(&blobs).await;
    Ok(())
}
