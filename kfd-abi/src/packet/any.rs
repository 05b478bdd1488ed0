//! The enum of all the packets of one engine.

/// Defines an enum of packets, and passes `Encode` and `Describe` on to its variants.
#[doc(hidden)]
#[macro_export]
macro_rules! any_packet {
    ($(#[$attribute:meta])* pub enum $name:ident<$life:lifetime> { $($variant:ident($packet:ty),)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name<$life> {
            $(#[doc = concat!("See [`", stringify!($variant), "`].")] $variant($packet),)*
        }

        impl $crate::packet::Encode for $name<'_> {
            fn dwords(&self) -> usize {
                match self { $(Self::$variant(packet) => packet.dwords(),)* }
            }

            fn check(&self, target: $crate::Target) -> Result<(), $crate::packet::EncodeError> {
                match self { $(Self::$variant(packet) => packet.check(target),)* }
            }

            fn encode(
                &self,
                target: $crate::Target,
                out: &mut $crate::packet::Cursor<'_>,
            ) -> Result<(), $crate::packet::EncodeError> {
                match self { $(Self::$variant(packet) => packet.encode(target, out),)* }
            }
        }

        impl $crate::packet::Describe for $name<'_> {
            fn name(&self) -> &'static str {
                match self { $(Self::$variant(packet) => packet.name(),)* }
            }

            fn describe(&self, fields: &mut $crate::packet::Fields<'_>) {
                match self { $(Self::$variant(packet) => packet.describe(fields),)* }
            }
        }
    };
}
