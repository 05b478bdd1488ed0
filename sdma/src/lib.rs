//! SDMA packets for AMD GPUs, GFX9 to GFX12.

#![no_std]
#![forbid(unsafe_code)]
