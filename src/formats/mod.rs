//! Pure parsers: bytes or text in, facts out.

pub mod elf;
pub mod fatbin;
pub mod host_config;
pub mod ld_cache;
pub mod nvcc;
pub mod python_config;
pub mod requirement;
pub mod symbol;
pub mod text;
pub mod torch_source;
