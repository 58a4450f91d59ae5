//! `gpudoctor compare`

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &super::Options, _: &Args) -> anyhow::Result<super::Reply> {
    anyhow::bail!("`compare` is not built yet")
}
