//! What is asked of any text that reaches a user.

use std::fmt::Display;

/// No character of it can drive a terminal, or start a line of its own.
#[track_caller]
pub fn assert_printable(text: &dyn Display) -> String {
    let text = text.to_string();
    assert!(!text.contains(char::is_control), "{text:?} has a control character");
    text
}

/// It is one printable line of words, however long the names in the input are.
#[track_caller]
pub fn assert_clear(error: &dyn Display) {
    let message = assert_printable(error);
    assert!(message.contains(' ') && message.len() < 4096, "{message:?} is no clear message");
}

/// The value, or else nothing once the error is known to be clear.
#[track_caller]
pub fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(error) => {
            assert_clear(&error);
            None
        }
    }
}
