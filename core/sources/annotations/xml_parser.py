"""An XML parser for files from anyone."""

from xml.etree.ElementTree import TreeBuilder
from xml.parsers import expat

from tfshard.core.base.errors import Rejected
from tfshard.core.sources.annotations.entries import BAD_ANNOTATION


def parser_for(builder: TreeBuilder, encoding: str | None = None) -> expat.XMLParserType:
    """Expat on its own opens no file or address, and every entity but XML's own is refused."""

    def refuse(name: str, *_: object) -> None:
        raise Rejected(BAD_ANNOTATION, f"it uses the XML entity {name}, and entities are never expanded")

    parser = expat.ParserCreate(encoding)
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    return parser
