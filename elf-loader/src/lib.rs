//! Parses, checks and relocates AMDGPU code objects.

#![no_std]
#![forbid(unsafe_code)]
