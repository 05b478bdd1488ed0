//! C strings, to and from the device.

use alloc::vec::Vec;

/// Lays out an `argv` or `envp` for the device to find at `address`: a pointer to each string, a
/// null pointer, then the strings. The length is a multiple of 8, and `address` does not change it.
///
/// ```
/// let image = kfd_hostcall::string_array(0x1000, &["ls"]);
/// assert_eq!(image[..8], 0x1010u64.to_le_bytes());
/// assert_eq!(image[8..], *b"\0\0\0\0\0\0\0\0ls\0\0\0\0\0\0");
/// ```
pub fn string_array(address: u64, strings: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut image = alloc::vec![0; (strings.len() + 1) * 8];
    for (index, string) in strings.iter().enumerate() {
        let pointer = address.wrapping_add(image.len() as u64);
        image[index * 8..][..8].copy_from_slice(&pointer.to_le_bytes());
        image.extend_from_slice(string.as_ref());
        image.push(0);
    }
    image.resize(image.len().next_multiple_of(8), 0);
    image
}

/// `bytes` up to its first zero byte, or all of it.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.iter().position(|&byte| byte == 0).map_or(bytes, |end| &bytes[..end])
}
