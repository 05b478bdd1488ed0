//! Runs compute work on AMD GPUs straight through Linux's KFD interface.

#![no_std]
