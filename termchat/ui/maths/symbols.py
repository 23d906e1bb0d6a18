"""The Unicode characters that stand for LaTeX's symbols, accents, alphabets and scripts."""

import unicodedata

from termchat.ui.maths.nodes import Atom, Kind


def _pairs(table: str) -> dict[str, str]:
    words = table.split()
    return dict(zip(words[::2], words[1::2], strict=True))


def _atoms(kind: Kind, table: str, *, limits: bool = False) -> dict[str, Atom]:
    return {f"\\{name}": Atom(text, kind, limits) for name, text in _pairs(table).items()}


_OPERANDS = """
    alpha α beta β gamma γ delta δ epsilon ϵ varepsilon ε zeta ζ eta η theta θ vartheta ϑ iota ι
    kappa κ varkappa ϰ lambda λ mu μ nu ν xi ξ omicron ο pi π varpi ϖ rho ρ varrho ϱ sigma σ
    varsigma ς tau τ upsilon υ phi ϕ varphi φ chi χ psi ψ omega ω Gamma Γ Delta Δ Theta Θ Lambda Λ
    Xi Ξ Pi Π Sigma Σ Upsilon Υ Phi Φ Psi Ψ Omega Ω infty ∞ partial ∂ nabla ∇ hbar ℏ ell ℓ Re ℜ Im ℑ
    aleph ℵ wp ℘ imath ı jmath ȷ emptyset ∅ varnothing ∅ forall ∀ exists ∃ nexists ∄ angle ∠
    measuredangle ∡ triangle △ square □ Box □ blacksquare ■ Diamond ◇ top ⊤ bot ⊥ prime ′ degree °
    dagger † ddagger ‡ checkmark ✓ dots … ldots … dotsc … cdots ⋯ dotsb ⋯ vdots ⋮ ddots ⋱ S §
    pounds £ euro € yen ¥ clubsuit ♣ diamondsuit ♢ heartsuit ♡ spadesuit ♠ flat ♭ sharp ♯ AA Å
    backslash \\ % % $ $ # # & & _ _ | ‖ Vert ‖ vert | R ℝ N ℕ Z ℤ Q ℚ C ℂ LaTeX LaTeX TeX TeX
"""
_BINARIES = """
    times × div ÷ cdot · cdotp · pm ± mp ∓ ast * star ⋆ circ ∘ bullet • oplus ⊕ ominus ⊖ otimes ⊗
    odot ⊙ oslash ⊘ cup ∪ cap ∩ sqcup ⊔ sqcap ⊓ uplus ⊎ setminus ∖ wedge ∧ land ∧ vee ∨ lor ∨
    veebar ⊻ diamond ⋄ ltimes ⋉ rtimes ⋊ bowtie ⋈ bmod mod mod mod
"""
_RELATIONS = """
    le ≤ leq ≤ leqslant ≤ ge ≥ geq ≥ geqslant ≥ lt < gt > ne ≠ neq ≠ approx ≈ equiv ≡ sim ∼ simeq ≃
    cong ≅ ncong ≇ propto ∝ ll ≪ gg ≫ lesssim ≲ gtrsim ≳ nleq ≰ ngeq ≱ prec ≺ succ ≻ preceq ⪯
    succeq ⪰ asymp ≍ doteq ≐ triangleq ≜ coloneqq ≔ in ∈ notin ∉ ni ∋ subset ⊂ supset ⊃ subseteq ⊆
    supseteq ⊇ subsetneq ⊊ supsetneq ⊋ nsubseteq ⊈ sqsubseteq ⊑ mid | nmid ∤ parallel ∥ perp ⊥
    vdash ⊢ dashv ⊣ models ⊨ vDash ⊨ triangleleft ◁ trianglelefteq ⊴ therefore ∴ because ∵ to →
    rightarrow → leftarrow ← gets ← leftrightarrow ↔ Rightarrow ⇒ Leftarrow ⇐ Leftrightarrow ⇔
    implies ⇒ impliedby ⇐ iff ⇔ longrightarrow → longleftarrow ← longleftrightarrow ↔
    Longrightarrow ⇒ Longleftarrow ⇐ Longleftrightarrow ⇔ mapsto ↦ longmapsto ↦ hookrightarrow ↪
    twoheadrightarrow ↠ uparrow ↑ downarrow ↓ Uparrow ⇑ Downarrow ⇓ nearrow ↗ searrow ↘
    rightleftharpoons ⇌ leadsto ⇝
"""
_LARGE_OPERATORS = """
    sum ∑ prod ∏ coprod ∐ bigcup ⋃ bigcap ⋂ bigvee ⋁ bigwedge ⋀ bigoplus ⨁ bigotimes ⨂ lim lim
    limsup limsup liminf liminf max max min min sup sup inf inf argmax argmax argmin argmin
"""
_FUNCTIONS = """
    sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh coth exp log ln lg det dim ker deg
    gcd lcm hom arg Pr tr
"""

SYMBOLS = {
    **_atoms("operand", _OPERANDS),
    **_atoms("binary", _BINARIES),
    **_atoms("relation", _RELATIONS),
    **_atoms("operator", _LARGE_OPERATORS, limits=True),
    **_atoms("operator", "int ∫ iint ∬ iiint ∭ oint ∮"),
    **_atoms("sign", "neg ¬ lnot ¬"),
    **_atoms("open", "{ { lbrace { lbrack [ langle ⟨ lfloor ⌊ lceil ⌈ lvert | lVert ‖"),
    **_atoms("close", "} } rbrace } rbrack ] rangle ⟩ rfloor ⌋ rceil ⌉ rvert | rVert ‖"),
    **_atoms("punctuation", "colon :"),
    **{f"\\{name}": Atom(name, "operator") for name in _FUNCTIONS.split()},
    **{f"\\{name}": Atom(" ", "space") for name in (*",:;> \n", "space", "enspace", "thinspace")},
    **{character: Atom(character, "binary") for character in "+-*−×÷·±"},
    **{character: Atom(character, "relation") for character in "=<>≤≥≠≈→"},
    **{character: Atom(character, "open") for character in "(["},
    **{character: Atom(character, "close") for character in ")]"},
    **{character: Atom(character, "punctuation") for character in ",;"},
    "\\quad": Atom("  ", "space"),
    "\\qquad": Atom("    ", "space"),
    "~": Atom(" ", "space"),
    "'": Atom("′"),
}

ACCENTS = _pairs("""
    hat \u0302 widehat \u0302 tilde \u0303 widetilde \u0303 bar \u0304 overline \u0304 dot \u0307
    ddot \u0308 check \u030c breve \u0306 acute \u0301 grave \u0300 vec \u20d7
    overrightarrow \u20d7 overleftrightarrow \u20e1 underline \u0332 cancel \u0336
""")
"""The combining character that stands for each accent's command."""

ALPHABETS = _pairs("""
    mathbb DOUBLE-STRUCK mathcal SCRIPT mathscr SCRIPT mathfrak FRAKTUR mathbf BOLD boldsymbol BOLD
    bm BOLD
""")

SUPERSCRIPTS = str.maketrans(
    "0123456789+-−=()abcdefghijklmnoprstuvwxyzABDEGHIJKLMNOPRTUVW⊤∘°′*†",
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂᵀ°°′*†",
)
SUBSCRIPTS = str.maketrans(
    "0123456789+-−=()aehijklmnoprstuvx,", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ,"
)


def in_alphabet(character: str, alphabet: str) -> str:
    """Return a letter in one of `ALPHABETS`, or unchanged if Unicode has no such form of it."""
    letter = unicodedata.name(character, "").replace("LETTER ", "").partition(" ")[2]
    # The oldest of these letters, such as the R of the reals, lack MATHEMATICAL in their names.
    for name in f"MATHEMATICAL {alphabet}", alphabet.replace("FRAKTUR", "BLACK-LETTER"):
        try:
            return unicodedata.lookup(f"{name} {letter}")
        except KeyError:
            continue
    return character
