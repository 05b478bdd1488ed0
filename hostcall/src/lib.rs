//! Serves a GPU program's stdio and files.

#![no_std]
