"""Office's equations (OMML) as LaTeX. Symbols stay the Unicode characters that they are."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

from radeonchat.documents.formats.package import is_on, value

# Each is filled with the children that it names.
_FORMS = {
    "sSup": ("{0}^{{{1}}}", "e", "sup"),
    "sSub": ("{0}_{{{1}}}", "e", "sub"),
    "sSubSup": ("{0}_{{{1}}}^{{{2}}}", "e", "sub", "sup"),
    "sPre": ("{{}}_{{{1}}}^{{{2}}}{0}", "e", "sub", "sup"),
    "limLow": (r"\underset{{{1}}}{{{0}}}", "e", "lim"),
    "limUpp": (r"\overset{{{1}}}{{{0}}}", "e", "lim"),
    "func": ("{0} {{{1}}}", "fName", "e"),
    "borderBox": (r"\boxed{{{0}}}", "e"),
}
_OPERATORS = {"∑": r"\sum", "∏": r"\prod", "∫": r"\int", "∬": r"\iint", "∭": r"\iiint", "∮": r"\oint"}
_ACCENTS = {
    "\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar",
    "\u0305": "bar", "\u0306": "breve", "\u0307": "dot", "\u0308": "ddot", "\u030c": "check",
    "\u20d7": "vec", "^": "hat", "~": "tilde", "¯": "bar", "‾": "bar", "⏞": "overbrace", "⏟": "underbrace",
}  # fmt: skip
_ALPHABETS = {"double-struck": "mathbb", "script": "mathcal", "fraktur": "mathfrak"}
_ESCAPES = str.maketrans({"{": r"\{", "}": r"\}", "%": r"\%", "$": r"\$", "#": r"\#"})


def latex(equation: Element, run_text: Callable[[Element], str]) -> str:
    source = _Equation(run_text).of(equation).strip()
    return f"${source}$" if source else ""


class _Equation:
    def __init__(self, run_text: Callable[[Element], str]) -> None:
        self._run_text = run_text

    def of(self, element: Element | None) -> str:
        if element is None or element.tag.endswith("Pr") or element.tag in ("del", "moveFrom"):
            return ""
        if element.tag in _FORMS:
            form, *names = _FORMS[element.tag]
            parts = [self.of(element.find(name)) for name in names]
            if element.tag.startswith("sS") and len(parts[0]) > 1:
                parts[0] = f"{{{parts[0]}}}"
            return form.format(*parts)
        if write := _WRITERS.get(element.tag):
            return write(self, element)
        return "".join(map(self.of, element))

    def run(self, element: Element) -> str:
        text = self._run_text(element).translate(_ESCAPES)
        alphabet = _ALPHABETS.get(value(element, "rPr/scr"))
        return rf"\{alphabet}{{{text}}}" if alphabet else text

    def fraction(self, element: Element) -> str:
        command = "binom" if value(element, "fPr/type") == "noBar" else "frac"
        return rf"\{command}{{{self.of(element.find('num'))}}}{{{self.of(element.find('den'))}}}"

    def root(self, element: Element) -> str:
        degree = "" if is_on(element.find("radPr/degHide")) else self.of(element.find("deg"))
        return rf"\sqrt{f'[{degree}]' if degree else ''}{{{self.of(element.find('e'))}}}"

    def operator(self, element: Element) -> str:
        sign = value(element, "naryPr/chr", "∫")
        ends = ((mark, self.of(element.find(name))) for mark, name in (("_", "sub"), ("^", "sup")))
        bounds = "".join(f"{mark}{{{end}}}" for mark, end in ends if end)
        return f"{_OPERATORS.get(sign, sign)}{bounds}{{{self.of(element.find('e'))}}}"

    def brackets(self, element: Element) -> str:
        opening, between, closing = (
            value(element, f"dPr/{name}", usual).translate(_ESCAPES)
            for name, usual in (("begChr", "("), ("sepChr", "|"), ("endChr", ")"))
        )
        return opening + between.join(map(self.of, element.findall("e"))) + closing

    def accent(self, element: Element) -> str:
        mark = value(element, f"{element.tag}Pr/chr", "\u0302" if element.tag == "acc" else "⏟")
        command = _ACCENTS.get(mark, f"overset{{{mark}}}")
        return rf"\{command}{{{self.of(element.find('e'))}}}"

    def bar(self, element: Element) -> str:
        side = "over" if value(element, "barPr/pos") == "top" else "under"
        return rf"\{side}line{{{self.of(element.find('e'))}}}"

    def matrix(self, element: Element) -> str:
        rows = [" & ".join(map(self.of, row.findall("e"))) for row in element.findall("mr")]
        kind, rows = ("matrix", rows) if rows else ("aligned", list(map(self.of, element.findall("e"))))
        return rf"\begin{{{kind}}}" + r" \\ ".join(rows) + rf"\end{{{kind}}}"

    def phantom(self, element: Element) -> str:
        switch = element.find("phantPr/show")
        return self.of(element.find("e")) if switch is None or is_on(switch) else ""


_WRITERS: dict[str, Callable[[_Equation, Element], str]] = {
    "r": _Equation.run,
    "f": _Equation.fraction,
    "rad": _Equation.root,
    "nary": _Equation.operator,
    "d": _Equation.brackets,
    "acc": _Equation.accent,
    "groupChr": _Equation.accent,
    "bar": _Equation.bar,
    "m": _Equation.matrix,
    "eqArr": _Equation.matrix,
    "phant": _Equation.phantom,
}
