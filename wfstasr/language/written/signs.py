"""The names of signs, units and abbreviations in each language."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import product

# An entry is its spellings, a colon and their names. Brackets hold letters that may be left out.
_TABLES = {
    "en": """%: percent, per cent; °: degree(s); °c: degree(s), degree(s) celsius, degree(s) c,
        degree(s) centigrade; °f: degree(s), degree(s) fahrenheit, degree(s) f; $: dollar(s);
        £: pound(s); €: euro(s); ¥: yen; ₹: rupee(s); ¢: cent(s); &: and; +: plus; =: equals; @: at;
        #: number, hash, sharp, pound, hashtag; ×: times, by; ÷: divided by; *: times, star;
        oz: ounce(s); fl: fluid; floz: fluid ounce(s); lb lbs: pound(s); g: gram(s);
        kg: kilogram(s), kilo(s); mg: milligram(s); mcg μg: microgram(s); l: liter(s), litre(s);
        ml: milliliter(s), millilitre(s); gal: gallon(s); qt: quart(s); pt: pint(s);
        tsp: teaspoon(s); tbsp: tablespoon(s); m: meter(s), metre(s), minute(s), million;
        km: kilometer(s), kilometre(s); cm: centimeter(s), centimetre(s);
        mm: millimeter(s), millimetre(s); mi: mile(s); ft: foot, feet; in.: inch(es); yd: yard(s);
        sq: square; mph: mile(s) per hour, mile(s) an hour; km/h kph kmh: kilometer(s) per hour,
        kilometre(s) per hour, kilometer(s) an hour, kilometre(s) an hour; h hr hrs: hour(s);
        min mins: minute(s); s sec secs: second(s); ms: millisecond(s), miss, miz; yr yrs: year(s);
        k: thousand, kelvin; bn: billion; kb: kilobyte(s); mb: megabyte(s); gb: gigabyte(s), gig(s);
        tb: terabyte(s); hz: hertz; khz: kilohertz; mhz: megahertz; ghz: gigahertz; db: decibel(s);
        w: watt(s); kw: kilowatt(s); kwh: kilowatt hour(s); v: volt(s), versus; kcal: calorie(s);
        c: celsius, degree(s) celsius, cent(s); f: fahrenheit, degree(s) fahrenheit; x: times, by;
        am: a m; pm: p m; ok: okay, o k; alright: all right; mr: mister; mrs: missus, misses;
        dr: doctor, drive; prof: professor; st: saint, street; mt: mount; jr: junior; sr: senior;
        capt: captain; lt: lieutenant; sgt: sergeant; gen.: general; col.: colonel; rev.: reverend;
        ave: avenue; rd: road; blvd: boulevard; ln: lane; hwy: highway; apt.: apartment;
        no.: number; vol: volume; dept: department; inc: incorporated; ltd: limited; co.: company;
        corp: corporation; vs: versus; etc: et cetera, etcetera; eg: for example, e g;
        approx: approximately; jan: january; feb: february; mar.: march; apr: april; jun: june;
        jul: july; aug: august; sep sept: september; oct: october; nov: november; dec: december;
        mon: monday; tue tues: tuesday; wed.: wednesday; thu thur thurs: thursday; fri: friday;
        sat.: saturday; sun.: sunday""",
    "fr": """%: pour cent, pourcent(s); °: degré(s); °c: degré(s), degré(s) celsius; €: euro(s);
        $: dollar(s); £: livre(s); &: et; +: plus; h: heure(s); min mn: minute(s);
        s sec: seconde(s); km: kilomètre(s); m: mètre(s), monsieur; cm: centimètre(s);
        mm: millimètre(s); g: gramme(s); kg: kilo(s), kilogramme(s); l: litre(s); cl: centilitre(s);
        ml: millilitre(s); km/h: kilomètre(s) heure, kilomètre(s) par heure; mme: madame;
        dr: docteur; st: saint; ste: sainte""",
    "es": """%: por ciento, porciento, por cien; °: grado(s); °c: grado(s), grado(s) centígrados,
        grado(s) celsius; €: euro(s); $: dólar(es), peso(s); £: libra(s); &: y; +: más; h: hora(s);
        min: minuto(s); s seg: segundo(s); km: kilómetro(s); m: metro(s); cm: centímetro(s);
        mm: milímetro(s); g: gramo(s); kg: kilo(s), kilogramo(s); l: litro(s); ml: mililitro(s);
        km/h: kilómetro(s) por hora; sr: señor; sra: señora; dr: doctor; dra: doctora""",
    "de": """%: prozent; °: grad; °c: grad, grad celsius; €: euro; $: dollar; £: pfund; &: und;
        +: plus; h std: stunde(n); min: minute(n); s sek: sekunde(n); km: kilometer; m: meter;
        cm: zentimeter; mm: millimeter; g: gramm; kg: kilo(gramm); l: liter; ml: milliliter;
        km/h: kilometer pro stunde, stundenkilometer; dr: doktor; nr: nummer; str: straße;
        zb: zum beispiel; usw: und so weiter""",
    "it": """%: per cento, percento; °: grado, gradi; °c: grado, gradi, gradi celsius,
        gradi centigradi; €: euro; $: dollaro, dollari; £: sterlina, sterline; &: e; +: più;
        h: ora, ore; min: minuto, minuti; s sec: secondo, secondi; km: chilometro, chilometri;
        m: metro, metri; cm: centimetro, centimetri; g: grammo, grammi; kg: chilo, chili;
        l: litro, litri; sig: signor(e); dott: dottor(e)""",
    "pt": """%: por cento, porcento; °: grau(s); °c: grau(s), grau(s) celsius; €: euro(s);
        $: dólar(es); r$: real, reais; £: libra(s); &: e; +: mais; h: hora(s), hora(s) e;
        min: minuto(s); s seg: segundo(s); km: quilômetro(s); m: metro(s); cm: centímetro(s);
        g: grama(s); kg: quilo(s); l: litro(s); sr: senhor; sra: senhora; dr: doutor""",
    "nl": """%: procent; °: graad, graden; °c: graad, graden, graden celsius; €: euro; $: dollar;
        £: pond; &: en; +: plus; h: uur; min: minuut, minuten; s sec: seconde(n); km: kilometer;
        m: meter; cm: centimeter; g: gram; kg: kilo(gram); l: liter""",
    "ca": "%: per cent; ° °c: grau(s); €: euro(s); $: dòlar(s); £: lliura, lliures",
    "ro": "%: la sută; ° °c: grad(e), de grade; €: (de )euro; $: dolar(i); £: liră, lire",
    "sv": "%: procent; ° °c: grad(er); €: euro; $: dollar; £: pund; kr: krona, kronor",
    "da": "%: procent; ° °c: grad(er); €: euro; $: dollar; £: pund; kr: krone(r)",
    "no": "%: prosent; ° °c: grad(er); €: euro; $: dollar; £: pund; kr: krone(r)",
    "fi": "%: prosentti(a); ° °c: aste(tta); €: euro(a); $: dollari(a); £: punta(a)",
    "hu": "%: százalék; ° °c: fok; €: euró; $: dollár; £: font",
    "pl": """%: procent; ° °c: stopień, stopnie, stopni; €: euro; $: dolar(y), dolarów;
        £: funt(y), funtów; zł: złoty(ch), złote""",
    "cs": "%: procent(o), procenta; ° °c: stupeň, stupně, stupňů; €: euro, eur(a); $: dolar(ů)",
    "sk": "%: percent(o), percentá; ° °c: stupeň, stupne, stupňov; €: euro, eur(á); $: dolár(ov)",
    "sl": "%: odstotek, odstotkov; ° °c: stopinj(a); €: evro(v); $: dolar(jev)",
    "hr": "%: posto; ° °c: stupanj, stupnja, stupnjeva; €: euro, eura; $: dolar(a)",
    "ru": """%: процент(а), процентов; ° °c: градус(а), градусов; €: евро; $: доллар(а), долларов;
        £: фунт(а), фунтов; ₽: рубль, рубля, рублей""",
    "uk": """%: відсоток, відсотки, відсотків; ° °c: градус(и), градусів; €: євро;
        $: долар(и), доларів; ₴: гривня, гривні, гривень""",
    "bg": "%: процент(а); ° °c: градус(а); €: евро; $: долар(а)",
    "el": "%: τοις εκατό; ° °c: βαθμός, βαθμοί, βαθμούς; €: ευρώ; $: δολάριο, δολάρια",
}
_OPTIONAL = re.compile(r"\(([^)]*)\)")


def joined(*choices: Sequence[str]) -> list[str]:
    """Every phrase that takes one of each list of choices. An empty choice adds nothing."""
    return [" ".join(filter(None, choice)) for choice in product(*choices)]


@cache
def _names(language: str) -> dict[str, tuple[str, ...]]:
    table = {}
    for entry in filter(None, _TABLES.get(language, "").split(";")):
        spellings, names = entry.split(":")
        ways = [_OPTIONAL.sub(kept, name) for name in names.split(",") for kept in ("", r"\1")]
        for spelling in spellings.split():
            table[spelling] = tuple(dict.fromkeys(way.strip() for way in ways))
    return table


def names_of(sign: str, language: str, is_marked: bool = True) -> tuple[str, ...]:
    """The names of a sign, or of an abbreviation in lower case and without its dots.

    Args:
        is_marked: Whether a dot or a number shows it to be an abbreviation. Those that are also
            common words, such as "in" and "no", have names only then.
    """
    table = _names(language)
    if is_marked and sign + "." in table:
        return table[sign + "."]
    return table.get(sign, ())


def after_number(names: Sequence[str], digits: str) -> list[str]:
    """Put a unit's plural before its singular, unless there is just one."""
    ordered = list(names)
    if digits != "1" and ordered[1:] and ordered[1].startswith(ordered[0]):
        ordered[:2] = ordered[1], ordered[0]
    return ordered


@cache
def beginnings(languages: tuple[str, ...]) -> frozenset[str]:
    """Every beginning of an abbreviation of these languages, the whole of it included."""
    spellings = [spelling for language in languages for spelling in _names(language)]
    return frozenset(each[:end] for each in spellings for end in range(1, len(each) + 1))
