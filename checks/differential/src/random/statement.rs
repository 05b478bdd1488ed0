//! Random statements.

use super::{Generator, Type};

const INDEX: Type = Type::Unsigned(32);

impl Generator {
    /// Up to `most` statements, with blocks nested `depth` deep.
    pub(super) fn statements(&mut self, most: u32, depth: u32, in_loop: bool) {
        for _ in 0..self.rng.u32(1..=most) {
            match self.rng.u8(..16) {
                0..3 if depth > 0 => self.branch(depth - 1, in_loop),
                3..5 if depth > 0 => self.counted_loop(depth - 1),
                5 if depth > 0 => self.switch(depth - 1, in_loop),
                6 => self.array(),
                7..9 => self.declaration(),
                9..11 if in_loop => {
                    let (condition, jump) = (self.condition(1), self.pick(&["break", "continue"]));
                    self.line(format!("if ({condition}) {jump};"));
                }
                _ => self.assignment(),
            }
        }
    }

    fn block(&mut self, opening: String, depth: u32, in_loop: bool) {
        let outer = self.variables.len();
        self.line(opening + " {");
        self.indent += 1;
        self.statements(2, depth, in_loop);
        self.assignment();
        self.close();
        self.variables.truncate(outer);
    }

    fn assignment(&mut self) {
        let writable: Vec<_> = self.variables.iter().filter(|it| it.writable).cloned().collect();
        let variable = self.pick(&writable);
        let (place, value) = (self.place(&variable), self.expression(variable.of, 3));
        // Keeping the old value in play stops most of the program from being dead.
        match variable.of {
            _ if self.one_in(4) => self.line(format!("{place} = {value};")),
            Type::Float(_) => self.line(format!("{place} += {value};")),
            _ => self.line(format!("{place} ^= {value};")),
        }
    }

    fn declaration(&mut self) {
        let of = self.any_type();
        let (value, qualifier) = (self.expression(of, 3), self.pick(&["", "", "", "volatile "]));
        let name = self.add_variable(of, None, true);
        self.line(format!("{qualifier}{of} {name} = {value};"));
    }

    fn array(&mut self) {
        let (of, length) = (self.any_type(), self.pick(&[2, 4, 8, 32]));
        let values: Vec<_> = (0..length.min(5)).map(|_| self.expression(of, 1)).collect();
        let name = self.add_variable(of, Some(length), true);
        self.line(format!("{of} {name}[{length}] = {{{}}};", values.join(", ")));
    }

    fn branch(&mut self, depth: u32, in_loop: bool) {
        let condition = self.condition(2);
        self.block(format!("if ({condition})"), depth, in_loop);
        if self.rng.bool() {
            self.block("else".into(), depth, in_loop);
        }
    }

    fn counted_loop(&mut self, depth: u32) {
        let count = self.expression(INDEX, 1);
        let left = self.add_variable(INDEX, None, false);
        self.block(format!("for (u32 {left} = 1 + {count} % 4; {left}; {left}--)"), depth, true);
        self.variables.pop();
    }

    fn switch(&mut self, depth: u32, in_loop: bool) {
        let selector = self.expression(INDEX, 1);
        self.line(format!("switch ({selector} % 5) {{"));
        for label in ["case 0:", "case 1: case 3:", "default:"] {
            self.block(label.into(), depth.saturating_sub(1), in_loop);
            if !self.one_in(3) {
                self.line("break;");
            }
        }
        self.line("}");
    }

    /// Takes a value from another thread, through LDS. All threads must get here.
    pub(super) fn exchange(&mut self) {
        let of = self.any_type();
        let (value, other) = (self.expression(of, 2), self.expression(INDEX, 1));
        let name = self.add_variable(of, None, true);
        self.line(format!("SHARED {of} all_{name}[BLOCK];"));
        self.line(format!("all_{name}[thread] = {value};"));
        self.line("group_barrier();");
        self.line(format!("{of} {name} = all_{name}[{other} % BLOCK];"));
    }
}
