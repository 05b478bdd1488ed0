//! Packets that set registers and start kernels.

use kfd_abi::__private::ToLayout;
use kfd_abi::Target;
use kfd_abi::packet::{DecodeError, Describe, EncodeError, Fields, Value};

use super::not_empty;
use crate::header::header_of;
use crate::layout::{dispatch_direct, set_sh_reg, set_uconfig_reg};
use crate::raw::Raw;
use crate::registers::DispatchInitiator;

macro_rules! set_registers {
    ($(#[$doc:meta])* $packet:ident, $name:literal, $module:ident, $end:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
        #[non_exhaustive]
        pub struct $packet<'a> {
            /// The first register's offset; [`register`](Self::register) gives its address.
            #[cfg_attr(feature = "arbitrary", arbitrary(with = $packet::arbitrary_control))]
            pub control: $module::Control,
            /// The values of that register and the following ones: at least one.
            #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::payload))]
            pub values: &'a [u32],
        }

        impl<'a> $packet<'a> {
            /// Writes `values` from the dword address `register` on.
            pub fn new(register: u32, values: &'a [u32]) -> Result<Self, EncodeError> {
                let offset = Self::reach(register.into())? - $module::START;
                Ok(Self { control: $module::Control::new().with_reg_offset(offset)?, values })
            }

            /// The dword address of the first register.
            pub const fn register(&self) -> u32 {
                $module::START + self.control.reg_offset()
            }

            fn reach(register: u64) -> Result<u32, EncodeError> {
                let what = concat!("a register of ", $name);
                EncodeError::within(what, register, $module::START as u16, $end - 1)
            }

            /// Its first register is within reach, though its last may not be.
            #[cfg(feature = "arbitrary")]
            fn arbitrary_control(
                u: &mut arbitrary::Unstructured<'_>,
            ) -> arbitrary::Result<$module::Control> {
                let offset = u.int_in_range(0..=$end - 1 - $module::START)?;
                let control = u.arbitrary::<$module::Control>()?.with_reg_offset(offset);
                control.map_err(|_| arbitrary::Error::IncorrectFormat)
            }

            #[cfg(feature = "arbitrary")]
            pub(crate) fn keep_in_reach(&mut self) {
                kfd_abi::__private::fuzzing::not_empty(&mut self.values);
                let room = ($end - self.register()) as usize;
                self.values = &self.values[..self.values.len().min(room)];
            }

            pub(crate) fn parse(raw: Raw<'a>) -> Result<Self, DecodeError> {
                let ($module::Layout { control, .. }, values) = raw.with_payload()?;
                Ok(Self { control, values })
            }
        }

        impl ToLayout for $packet<'_> {
            type Layout = $module::Layout;

            fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
                not_empty("the number of registers", self.values, size_of::<Self::Layout>() / 4)?;
                Self::reach(u64::from(self.register()) + self.values.len() as u64 - 1)?;
                let header = header_of::<Self::Layout>($module::OPCODE, self.values)?;
                Ok(Self::Layout { header, control: self.control })
            }

            fn payload(&self) -> &[u32] {
                self.values
            }
        }

        impl Describe for $packet<'_> {
            fn name(&self) -> &'static str {
                $name
            }

            fn describe(&self, fields: &mut Fields<'_>) {
                let options = self.control.into_bits() & !$module::Control::REG_OFFSET.mask();
                if options != 0 {
                    fields.dword($module::Control::from_bits(options));
                }
                fields.add("registers", Value::Registers(self.register(), self.values));
            }
        }
    };
}

set_registers! {
    /// SET_SH_REG: writes consecutive shader registers, the compute ones among them.
    SetShReg, "SET_SH_REG", set_sh_reg, set_sh_reg::END
}

// The kernel's end for this range is far below registers that Mesa and tinygrad write with it.
set_registers! {
    /// SET_UCONFIG_REG: writes consecutive user-configuration registers.
    SetUconfigReg, "SET_UCONFIG_REG", set_uconfig_reg,
    set_uconfig_reg::START + set_uconfig_reg::Control::REG_OFFSET.max() + 1
}

/// DISPATCH_DIRECT: starts a grid with the registers as they stand.
/// [`Program`](crate::dispatch::Program) writes both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct DispatchDirect {
    /// Where the grid ends in each dimension: its size, if it starts at zero.
    pub dims: [u32; 3],
    /// The wave size, and whether `dims` counts threads rather than workgroups.
    pub initiator: DispatchInitiator,
}

impl DispatchDirect {
    /// Runs the grid that ends at `dims`.
    pub const fn new(dims: [u32; 3], initiator: DispatchInitiator) -> Self {
        Self { dims, initiator }
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let dispatch_direct::Layout { dim_x, dim_y, dim_z, initiator, .. } = raw.exact()?;
        Ok(Self { dims: [dim_x, dim_y, dim_z], initiator: initiator.into() })
    }
}

impl ToLayout for DispatchDirect {
    type Layout = dispatch_direct::Layout;

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        let possible = !self.initiator.cs_w32_en() || target.properties()?.wave32;
        EncodeError::supported(possible, target, "waves of 32 lanes")?;
        let header = header_of::<Self::Layout>(dispatch_direct::OPCODE, &[])?;
        let [dim_x, dim_y, dim_z] = self.dims;
        Ok(Self::Layout { header, dim_x, dim_y, dim_z, initiator: self.initiator.into() })
    }
}

impl Describe for DispatchDirect {
    fn name(&self) -> &'static str {
        "DISPATCH_DIRECT"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        let [x, y, z] = self.dims;
        fields.count("dim_x", x).count("dim_y", y).count("dim_z", z).dword(self.initiator);
    }
}
