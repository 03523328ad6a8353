"""Seeded programs in which the grammar decides the meaning. Nothing adds parentheses to keep an operand whole."""

from random import Random

_TYPESCRIPT_SETTING = """let a: number = 3, b = 5, c = -2, d = 1, unique = [4];
const limits = {max: 10, min: {n: 2}}, xs = [1, 7], f = (x = 9) => x, tag = (s) => s.length;
class Box { constructor(n = 8) { this.n = n } valueOf() { return +this.n } }
"""
_ATOMS = "a b c d a b c 0 1 2 -1 limits.max -limits.max limits.min.n xs[0] xs[d] xs.length unique.length '4' true null"
_OPERATORS = "< < < < > > > > <= >= << >> >>> && && || | & + - * / % ** == !== , , in instanceof"
_TYPES = "number any b c limits.max Box Date 1 -1 'x' null xs[0] unknown"
_TYPE_FORMS = (
    "T[]",
    "T | T",
    "T & T",
    "(T)",
    "Array<T>",
    "Map<T, Set<T>>",
    "[T, T?]",
    "[first: T, ...rest: T[]]",
    "{n: T; m?(): T}",
    "{[K in keyof Box]-?: T}",
    "(n: T) => T",
    "<U>(n: U) => T",
    "new () => T",
    "typeof a",
    "keyof Box",
    "Box extends Array<infer U extends Box> ? T : T",
    "`x${ T }`",
)
_EXPRESSION_FORMS = (
    *["E O E"] * 10,
    *["E < E O E > E", "E < T > E", "E < T > ( E )", "f( E < E , E > E )", "E < E < E >> E", "( E )", "( E )"] * 2,
    "f < T > ( E )",
    "f < T , T > ( E )",
    "f?. < T > ( E )",
    "( f < T > ) ( E )",
    "f < T > O E",
    "new Box < T > ( E )",
    "new Box < T >",
    "tag < T > `x${ E }`",
    "E as T",
    "E as T O E",
    "E satisfies T O E",
    "E as const",
    "< T > E",
    "( ( ) => < T > {n: E } ) ( ) .n",
    "E !",
    "limits ?. min ! .n",
    "! E",
    "- E",
    "typeof E",
    "await E",
    "E ? E : E",
    "E ? ( E ) : E",
    "( a ? ( b ) : c => E )",
    "( d ? ( b ) : T => E : f ) ( 6 )",
    "( < U , > ( n : T , m ? : T ) : T => E ) ( 2 )",
    "( < U extends T > ( n = E ) => n ) ( )",
    "await ( async < U > ( n : U ) : Promise< T > => E ) ( 2 )",
    "( a >>= E )",
    "a ++",
    "/>/.test( E )",
    "[ E , E ] .length",
)
_STATEMENT_FORMS = (
    *["return [ E ]"] * 6,
    "return E",
    "let r = E \n E \n return [r, a]",
    "let r : T \n ( r = E ) \n return r",
    "let r = E as T \n [ a ] = [ E ] \n return [r, a]",
    "a = E \n type U = T \n ( b = E ) \n return [a, b]",
    "if ( E ) return 1 \n return 2",
    "enum K { A = 2 , B , C = A < B ? B << A : 0 , 'd-e' = 'x' } enum K { D = C + 1 } return [K, E ]",
    "class K < U > extends Box implements Box { private m ? : T \n [ 'k' ] = E \n declare z : T \n "
    "constructor( readonly p : T = 1 ) { super( p ) \n this.q = this.p } } return Object.entries(new K)",
)


def typescript_program(random: Random) -> str:
    def expanded(form, depth):
        pieces = []
        for word in form.split(" "):
            if word == "E":
                is_leaf = depth == 0 or random.random() < 0.35
                word = (
                    random.choice(_ATOMS.split()) if is_leaf else expanded(random.choice(_EXPRESSION_FORMS), depth - 1)
                )
            elif word == "O":
                word = random.choice(_OPERATORS.split())
            elif word == "T":
                word = a_type(2)
            pieces += [word, a_gap(word)]
        return "".join(pieces)

    def a_gap(word):
        may_be_empty = not word[-1].isalnum() or word in ("f", "Box", "tag")
        return random.choices([" ", "" if may_be_empty else " ", "\n", " /* > */ "], [60, 36, 2, 1])[0]

    def a_type(depth):
        if depth == 0 or random.random() < 0.6:
            return random.choice(_TYPES.split())
        first, *others = random.choice(_TYPE_FORMS).split("T")
        return first + "".join(a_type(depth - 1) + text for text in others)

    return _TYPESCRIPT_SETTING + expanded(random.choice(_STATEMENT_FORMS), random.choice([1, 2, 2, 3]))


JAVASCRIPT_SETTING = """const seen = [], f = (...all) => (seen.push(all.length), f), o = {f, await: 1, async: f, in: 2};
var n = 1, g = f, async = f, of = 2, get = 3, type = 4, as = 5, using = f, in_stock = 6, declare = f;
"""
_VALUES = (
    "n",
    "1",
    "f",
    "o . f",
    "o ?. f ?. ( V )",
    "o . await",
    "o . async ( V )",
    "o . in",
    "of",
    "get",
    "type",
    "as",
    "using",
    "in_stock",
    "declare",
    "async",
    "async ( V )",
    "n ++",
    "++ n",
    "n --< V",
    "- V",
    "+ V",
    "! V",
    "typeof V",
    "( V )",
    "[ V ]",
    "[ V ] . map ( f )",
    "f ( V )",
    "f `${ V }`",
    "`a${ V }`",
    "/[/]'/ . test ( V )",
    "V / V / V",
    "V < V",
    "V > ( V )",
    "V + V",
    "V ** V",
    "V in o",
    "V instanceof Object",
    "V , V",
    "V ? V : V",
    "V ? ( n ) : x => V",
    "g = V",
    "{ a : V }",
    "{ async m ( ) { S } , get get ( ) { } , async }",
    "new Object",
    "new Object ( V )",
    "function ( ) { S }",
    "class { }",
    "x => V",
    "( ) => { S }",
    *["await V", "await ( V )", "async ( ) => { S }", "async x => V", "async function ( ) { S }"] * 3,
    "( async ( ) => { S } ) ( ) . catch ( f )",
)
_STATEMENTS = (
    *["V", "V", "g = V", "f ( V )"] * 3,
    "var v = V",
    "var v",
    "{ let w }",
    "{ using r = null ; S }",
    "{ S S }",
    "{ }",
    "if ( V ) S",
    "if ( V ) S else S",
    "if ( V ) { S }",
    "do S while ( 0 )",
    "for ( var of of [ 1 ] ) S",
    "for await ( const x of [ V ] ) S",
    "for ( var k = 0 ; k < 1 ; k ++ ) { S }",
    "type : S",
    "out : { break out \n S }",
    "switch ( n ) { case ( n ) : S }",
    "try { throw V \n S } catch { seen . push ( 'caught' ) }",
    "function h ( ) { S }",
    "async function h ( ) { S }",
    "f ( ( ( ) => { return \n V } ) ( ) )",
    "f ( ... function * ( ) { yield \n V \n yield V } ( ) )",
    "{ class K { a = V \n async m ( ) { S } } f ( ... Object . keys ( new K ) ) }",
    "{ class K { async \n m ( ) { } get \n x ( ) { } static \n async n ( ) { } } f ( ... Object . keys ( new K ) ) }",
)


def javascript_program(random: Random) -> str:
    """Many of these are not valid, and the caller leaves those out."""

    def expanded(form, depth):
        pieces = []
        for word in form.split(" "):
            if word == "V":
                word = expanded(random.choice(_VALUES), depth - 1) if depth > 0 else random.choice(["n", "f", "1"])
            elif word == "S":
                word = expanded(random.choice(_STATEMENTS), depth - 1) if depth > 0 else "f(n)"
                word += random.choices(["\n", ";", " ", " // c\n", "/*\n*/", "\r", "\u2028"], [24, 8, 2, 3, 1, 1, 1])[0]
            pieces += [word, random.choices([" ", "\n", " /* c */ ", " // c\n"], [94, 4, 1, 1])[0]]
        return "".join(pieces)

    return JAVASCRIPT_SETTING + expanded(random.choice(["S", "S S", "S S S"]), 3)
