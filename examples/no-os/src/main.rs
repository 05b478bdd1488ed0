//! Does a driver's sums for a made-up card, and prints them. On a bare-metal target this is a whole
//! system, which boots under QEMU and prints the same on the serial port.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(target_os = "none")]
mod boot;
mod card;
mod driver;

#[cfg(not(target_os = "none"))]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut report = String::new();
    driver::run(&mut report)?;
    Ok(std::io::Write::write_all(&mut std::io::stdout(), report.as_bytes())?)
}
