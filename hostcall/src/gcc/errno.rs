//! Error numbers as newlib's `sys/errno.h` has them.

use crate::fs::Errno;

/// `EIO` stands for an error that files do not give.
pub(super) fn to_newlib(errno: Errno) -> i32 {
    match errno {
        Errno::ENOSYS => 88,
        Errno::ENOTEMPTY => 90,
        Errno::ENAMETOOLONG => 91,
        Errno::ELOOP => 92,
        Errno::EOPNOTSUPP => 95,
        Errno::EDQUOT => 132,
        Errno::ESTALE => 133,
        Errno::EOVERFLOW => 139,
        // Both have the numbers of early Unix.
        _ if (1..=Errno::ERANGE.raw()).contains(&errno.raw()) => errno.raw(),
        _ => Errno::EIO.raw(),
    }
}
