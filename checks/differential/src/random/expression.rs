//! Random expressions. Each is cast to its type, which also drops a host's excess precision.

use super::{Generator, Type, Variable};
use crate::inputs::integer;

const U32: Type = Type::Unsigned(32);

impl Generator {
    pub(super) fn expression(&mut self, of: Type, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1).filter(|_| !self.one_in(6)) else {
            return self.leaf(of);
        };
        let value = match self.rng.u8(..16) {
            0 => {
                let (condition, [a, b]) = (self.condition(depth), self.several(of, depth));
                format!("{condition} ? {a} : {b}")
            }
            1..4 => {
                let from = self.any_type();
                let value = self.expression(from, depth);
                self.conversion(&value, from, of)
            }
            4 if !self.functions.is_empty() => self.call(of, depth),
            5 => {
                let (choice, [a, b]) = (self.pick(&["min", "max"]), self.several(of, depth));
                format!("{choice}_{of}({a}, {b})")
            }
            _ if of.is_float() => self.float_operation(of, depth),
            _ => self.integer_operation(of, depth),
        };
        format!("({of})({value})")
    }

    pub(super) fn condition(&mut self, depth: u32) -> String {
        if depth > 0 && self.one_in(4) {
            let (a, b) = (self.condition(depth - 1), self.condition(depth - 1));
            return format!("({a} {} {b})", self.pick(&["&&", "||", "!="]));
        }
        let of = self.any_type();
        let [a, b] = self.several(of, depth);
        let relation = self.pick(&["<", "<", "<=", ">", ">", ">=", "==", "!="]);
        format!("({}({a} {relation} {b}))", self.pick(&["", "", "!"]))
    }

    /// The variable, or one of its elements.
    pub(super) fn place(&mut self, variable: &Variable) -> String {
        let Some(length) = variable.length else { return variable.name.clone() };
        let is_index = |it: &&Variable| it.length.is_none() && !it.of.is_float();
        let indices: Vec<_> = self.variables.iter().filter(is_index).cloned().collect();
        match indices.is_empty() || self.one_in(4) {
            true => format!("{}[{}]", variable.name, self.rng.u32(..length)),
            false => format!("{}[{} & {}]", variable.name, self.pick(&indices).name, length - 1),
        }
    }

    fn several<const N: usize>(&mut self, of: Type, depth: u32) -> [String; N] {
        std::array::from_fn(|_| self.expression(of, depth))
    }

    fn leaf(&mut self, of: Type) -> String {
        if self.one_in(5) {
            return format!("({of}){}", self.constant(of));
        }
        let mut variables: Vec<_> = self.variables.clone();
        if variables.iter().any(|variable| variable.of == of) && !self.one_in(6) {
            variables.retain(|variable| variable.of == of);
        }
        let variable = self.pick(&variables);
        let place = self.place(&variable);
        format!("({of}){}", self.conversion(&place, variable.of, of))
    }

    /// Often one of those that an instruction can hold without a literal.
    fn constant(&mut self, of: Type) -> String {
        match (of.is_float(), self.rng.bool()) {
            (true, true) => {
                self.pick(&["0.5", "-0.5", "1.", "-1.", "2.", "-2.", "4.", "-4."]).into()
            }
            (true, false) => format!("{:?}", f64::from(self.rng.i16(..)) / 64.0),
            (false, true) => self.rng.i32(-17..=65).to_string(),
            (false, false) => format!("{:#x}ul", integer(&mut self.rng, of.bits().min(64))),
        }
    }

    fn conversion(&mut self, value: &str, from: Type, to: Type) -> String {
        match (from, to.is_float()) {
            (Type::Float(bits), false) if self.rng.bool() => format!("bits{bits}({value})"),
            (Type::Float(_), false) => {
                format!("to_{}({value})", self.pick(&["i32", "u32", "i64", "u64"]))
            }
            (Type::Signed(_) | Type::Unsigned(_), true) if self.one_in(4) => {
                format!("{to}_of_bits({value})")
            }
            // Converting 128 bits takes hundreds of instructions, which the fixed cases cover.
            (_, true) if from.bits() == 128 => format!("(i64){value}"),
            _ => value.to_owned(),
        }
    }

    fn call(&mut self, of: Type, depth: u32) -> String {
        let function = self.pick(&self.functions.clone());
        let arguments = function.parameters.iter().map(|&of| self.expression(of, depth.min(1)));
        let call = format!("{}({})", function.name, arguments.collect::<Vec<_>>().join(", "));
        self.conversion(&call, function.result, of)
    }

    fn integer_operation(&mut self, of: Type, depth: u32) -> String {
        let [a, b] = self.several(of, depth);
        let (wrapping, top) = (Type::Unsigned(of.bits().max(32)), of.bits() - 1);
        let by = if self.rng.bool() {
            format!("({b} & {top})")
        } else {
            self.rng.u32(1..=top).to_string()
        };
        match self.rng.u8(..20) {
            0..3 => format!("{a} {} {}{b}", self.pick(&["&", "|", "^"]), self.pick(&["", "~"])),
            3 | 4 => format!("({wrapping}){a} << {by}"),
            5..8 => format!("{a} >> {by}"),
            8 if of.bits() < 128 => format!("{a} {} divisor_{of}({b})", self.pick(&["/", "%"])),
            9 => format!("({wrapping}){a} + {}", self.condition(depth)),
            10 if of.bits() <= 64 => {
                let sign = if matches!(of, Type::Signed(_)) { 'i' } else { 'u' };
                format!("({sign}{}){a} * {b} >> {}", (2 * of.bits()).max(32), of.bits())
            }
            11 => {
                let counts =
                    ["leading_zeros", "trailing_zeros", "__builtin_popcountl", "__builtin_bswap32"];
                format!("({wrapping}){}({a}) + {b}", self.pick(&counts))
            }
            12 => format!("rotated({a}, {by})"),
            13 | 14 if of == U32 => {
                let names = ["sum", "difference", "product", "left", "right", "crossed"];
                format!("packed_{}({a}, {b})", self.pick(&names))
            }
            _ => format!("({wrapping}){a} {} ({wrapping}){b}", self.pick(&["+", "-", "*"])),
        }
    }

    fn float_operation(&mut self, of: Type, depth: u32) -> String {
        let [a, b, c] = self.several(of, depth);
        // Halves go through singles, which is exact for all of these but fma.
        let suffix = if of.bits() == 64 { "" } else { "f" };
        match self.rng.u8(..14) {
            0 => format!("-{a}"),
            1 => format!("__builtin_fabs{suffix}({a})"),
            2 => format!("{a} / {b}"),
            3 => format!("__builtin_sqrt{suffix}(__builtin_fabs{suffix}({a}))"),
            4 => {
                let rounding = self.pick(&["floor", "ceil", "trunc", "rint", "round"]);
                format!("__builtin_{rounding}{suffix}({a})")
            }
            // Either zero may come back, and adding 0 makes both +0.
            5 => format!("__builtin_{}{suffix}({a}, {b}) + 0", self.pick(&["fmin", "fmax"])),
            6 | 7 if of.bits() > 16 => format!("__builtin_fma{suffix}({a}, {b}, {c})"),
            _ => format!("{a} {} {b}", self.pick(&["+", "-", "*"])),
        }
    }
}
