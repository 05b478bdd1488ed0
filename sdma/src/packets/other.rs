//! The packets of which only the name and the length are known.

use kfd_abi::__private::ToLayout;
use kfd_abi::Target;
use kfd_abi::packet::{Describe, EncodeError, Fields, Value};

use crate::shape::Shape;

/// A packet that has no type here, such as a tiled copy. Decoding makes one, and only its length
/// is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Other<'a> {
    pub(crate) name: &'static str,
    /// The first dword.
    pub header: u32,
    /// The dwords after it.
    pub body: &'a [u32],
}

impl ToLayout for Other<'_> {
    type Layout = u32;

    fn layout(&self, target: Target) -> Result<u32, EncodeError> {
        let shape = Shape::of(target, self.header).filter(|shape| shape.name == self.name);
        let length = shape.map(|shape| shape.length(target, self.header, self.body));
        let fits = length == Some(Ok(1 + self.body.len()));
        EncodeError::supported(fits, target, "packet with that header and length")?;
        Ok(self.header)
    }

    fn payload(&self) -> &[u32] {
        self.body
    }
}

impl Describe for Other<'_> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.bits("header", self.header).add("body", Value::Data(self.body));
    }
}
