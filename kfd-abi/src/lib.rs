//! The Linux KFD ioctl ABI, the AMDGPU kernel descriptor and GPU targets.

#![no_std]
#![forbid(unsafe_code)]
