#![no_main]

kfd_fuzz::target!(rings);
