//! Seeded random C programs whose every result is defined.
//!
//! Expressions have no side effects, signed arithmetic is done unsigned, every index and shift is
//! masked, and loops are counted. `kernels/differential/defined.h` makes the other operations
//! total. The host build's sanitiser checks all that on each run.

mod expression;
mod statement;

use fastrand::Rng;

/// What every file of programs starts with.
pub const PREAMBLE: &str = "#include \"defined.h\"\n";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
}

impl Type {
    fn bits(self) -> u32 {
        let (Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits)) = self;
        bits
    }

    fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }
}

impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unsigned(bits) => write!(f, "u{bits}"),
            Self::Signed(bits) => write!(f, "i{bits}"),
            Self::Float(bits) => write!(f, "f{bits}"),
        }
    }
}

#[derive(Clone)]
struct Variable {
    name: String,
    of: Type,
    /// A power of two, for an array.
    length: Option<u32>,
    writable: bool,
}

#[derive(Clone)]
struct Function {
    name: String,
    result: Type,
    parameters: Vec<Type>,
}

struct Generator {
    rng: Rng,
    /// The types that this program uses; few, so that values of one type meet often.
    palette: Vec<Type>,
    variables: Vec<Variable>,
    functions: Vec<Function>,
    names: u32,
    text: String,
    indent: usize,
}

/// The source of the kernel `program_SEED`.
pub fn program(seed: u64) -> String {
    let mut generator = Generator::new(seed);
    for index in 0..generator.rng.u32(..3) {
        generator.function(format!("function_{seed}_{index}"));
    }
    generator.kernel(&format!("program_{seed}"));
    generator.text
}

impl Generator {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut palette = vec![Type::Unsigned(32)];
        for _ in 0..rng.u32(2..6) {
            let bits = [8, 8, 16, 16, 16, 32, 32, 32, 64, 64, 64, 128][rng.usize(..12)];
            palette.push(match rng.u8(..3) {
                0 => Type::Unsigned(bits),
                1 => Type::Signed(bits),
                _ => Type::Float(bits.clamp(16, 64)),
            });
        }
        let (variables, functions, text) = Default::default();
        Self { rng, palette, variables, functions, names: 0, text, indent: 0 }
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn any_type(&mut self) -> Type {
        self.palette[self.rng.usize(..self.palette.len())]
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([&"    ".repeat(self.indent), line.as_ref(), "\n"]);
    }

    fn add_variable(&mut self, of: Type, length: Option<u32>, writable: bool) -> String {
        self.names += 1;
        let name = format!("v{}", self.names);
        self.variables.push(Variable { name: name.clone(), of, length, writable });
        name
    }

    /// A pure function, which may call those before it.
    fn function(&mut self, name: String) {
        let parameters: Vec<_> = (0..self.rng.u32(2..5)).map(|_| self.any_type()).collect();
        let declared =
            parameters.iter().map(|&of| format!("{of} {}", self.add_variable(of, None, true)));
        let (declared, result) = (declared.collect::<Vec<_>>().join(", "), self.any_type());
        let linkage = self.pick(&["NOINLINE", "static"]);
        self.line(format!("{linkage} {result} {name}({declared}) {{"));
        self.indent += 1;
        self.statements(3, 1, false);
        let value = self.expression(result, 3);
        self.line(format!("return {value};"));
        self.close();
        self.variables.clear();
        self.functions.push(Function { name, result, parameters });
    }

    fn kernel(&mut self, name: &str) {
        self.line(format!("GROUP_CASE({name}) {{"));
        self.indent += 1;
        for _ in 0..self.rng.u32(6..11) {
            let of = self.any_type();
            let value = self.operand(of);
            let name = self.add_variable(of, None, true);
            self.line(format!("{of} {name} = {value};"));
        }
        for _ in 0..3 {
            self.statements(3, 2, false);
            if self.one_in(3) {
                self.exchange();
            }
            let of = self.any_type();
            let value = self.expression(of, 3);
            self.put(of, &value);
        }
        for variable in std::mem::take(&mut self.variables) {
            let index = variable.length.map(|length| format!("[in->k % {length}]"));
            self.put(variable.of, &(variable.name + &index.unwrap_or_default()));
        }
        self.close();
    }

    /// Reads an input: the thread's, or the workgroup's, which clang keeps in scalar registers.
    fn operand(&mut self, of: Type) -> String {
        let from = self.pick(&["in", "in", "group_in"]);
        let field = self.pick(match of {
            Type::Float(16) => &["h[0]", "h[1]", "h[3]"],
            Type::Float(32) => &["x", "y", "z"],
            Type::Float(_) => &["p", "q", "r"],
            _ if of.bits() > 32 => &["a", "b", "c"],
            _ => &["i", "j", "k"],
        });
        let high =
            if of.bits() == 128 { format!(" | (u128){from}->b << 64") } else { String::new() };
        format!("{from}->{field}{high}")
    }

    fn put(&mut self, of: Type, value: &str) {
        let suffix = if of.is_float() || of.bits() == 128 { &of.bits().to_string() } else { "" };
        self.line(format!("PUT{suffix}({value});"));
    }

    fn close(&mut self) {
        self.indent -= 1;
        self.line("}");
    }
}
