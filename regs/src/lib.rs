//! Every graphics and compute register of AMD GPUs, by name and by address.

#![no_std]
#![forbid(unsafe_code)]
