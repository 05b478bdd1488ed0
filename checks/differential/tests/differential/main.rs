//! Real machine code, through the runtime, against results that come from elsewhere.

mod bitsandbytes;
mod committed;
mod device_libraries;
mod library;
mod method;
mod rocrand;
mod thorough;
