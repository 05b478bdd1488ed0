//! An interpreter for AMD GPU machine code, GFX9 to GFX12.
