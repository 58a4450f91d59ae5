//! `gpudoctor generate`

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Args) -> anyhow::Result<super::Reply> {
    anyhow::bail!("`generate` is not built yet")
}
