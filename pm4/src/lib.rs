//! PM4 packets and compute dispatch for AMD GPUs, GFX9 to GFX12.

#![no_std]
#![forbid(unsafe_code)]
