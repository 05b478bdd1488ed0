//! The system calls and topology of the Linux KFD driver.

#![no_std]
