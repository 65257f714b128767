//! The decisions of image automation. Nothing here does I/O.

mod choice;
mod markers;

pub use choice::choose;
pub use markers::{Image, Images, Update, update};
