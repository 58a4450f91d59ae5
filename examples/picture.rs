//! Draws coloured terminal output as an SVG. `docs/testing.md` says how the README's picture is made.

fn main() -> std::io::Result<()> {
    let output = std::io::read_to_string(std::io::stdin())?;
    print!("{}", anstyle_svg::Term::new().palette(anstyle_svg::WIN10_CONSOLE).render_svg(&output));
    Ok(())
}
