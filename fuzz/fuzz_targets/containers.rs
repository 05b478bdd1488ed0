#![no_main]

kfd_fuzz::target!(containers);
