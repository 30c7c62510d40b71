"""Reading and editing the RDF in an XMP packet as a DOM tree, which preserves unrecognized content."""

from collections.abc import Iterator
from typing import Any
from xml.dom import Node
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError
from xml.sax.saxutils import escape, quoteattr

from defusedxml import DefusedXmlException, minidom

from ldmr_gui.utils.errors import InputError

RDF_NAMESPACE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
MAX_DEPTH = 100
MAX_NODES = 100_000


def parse_document(data: bytes) -> Document:
    """Parse the XMP packet `data`. Raise `InputError` if it is malformed, unsafe, above a limit or not XMP."""
    if data.count(b"<") - data.count(b"</") + data.count(b"=") > MAX_NODES:  # an upper bound that needs no parsing
        raise InputError(f"it is above the limit of {MAX_NODES:,} elements and attributes")
    try:
        document = minidom.parseString(data.lstrip(), forbid_dtd=True)
    except DefusedXmlException:
        raise InputError("it has a document type or entities, which XMP does not allow") from None
    except (ExpatError, LookupError, ValueError) as error:
        raise InputError(f"it is not well-formed XML ({error})") from error
    elements = [document.documentElement]
    for _ in range(MAX_DEPTH):
        elements = [child for element in elements for child in _get_child_elements(element)]
    if elements:
        raise InputError(f"it is nested more than {MAX_DEPTH} levels deep")
    if not document.getElementsByTagNameNS(RDF_NAMESPACE, "RDF"):
        raise InputError("it is XML, but not XMP")
    return document


def get_root(document: Document) -> Element:
    """Return the rdf:RDF element of `document`."""
    return document.getElementsByTagNameNS(RDF_NAMESPACE, "RDF")[0]


def ensure_struct_body(struct: Element) -> Element:
    """Return the element that holds the fields of `struct`.

    That is `struct` itself if its parseType is "Resource", and otherwise its rdf:Description, created if missing.
    """
    if struct.getAttributeNS(RDF_NAMESPACE, "parseType") == "Resource":
        return struct
    descriptions = _find_children(struct, RDF_NAMESPACE, "Description")
    return descriptions[0] if descriptions else append_markup(struct, "<rdf:Description/>", {"rdf": RDF_NAMESPACE})


def find_field(struct: Element | None, namespace: str, name: str) -> Element | None:
    """Return the element of the field `name` in `struct`, or None."""
    return next(
        (field for container in _get_field_containers(struct) for field in _find_children(container, namespace, name)),
        None,
    )


def get_field_text(struct: Element | None, namespace: str, name: str) -> str:
    """Return the text of a simple field, which may be an element or an attribute, or "" if it is missing.

    If the field has alternatives in several languages, return the first.
    """
    field = find_field(struct, namespace, name)
    if field:
        nodes = next(iter(get_array_items(field)), field).childNodes
        return "".join(node.nodeValue or "" for node in nodes if node.nodeType != Node.COMMENT_NODE).strip()
    values = (container.getAttributeNS(namespace, name).strip() for container in _get_field_containers(struct))
    return next(filter(None, values), "")


def find_array(parent: Element | None) -> Element | None:
    """Return the rdf:Bag, rdf:Seq or rdf:Alt in `parent`, or None."""
    arrays = (find_field(parent, RDF_NAMESPACE, array_type) for array_type in ("Bag", "Seq", "Alt"))
    return next(filter(None, arrays), None)


def get_array_items(parent: Element | None) -> list[Element]:
    """Return the rdf:li elements of the array in `parent`, or an empty list."""
    array = find_array(parent)
    return _find_children(array, RDF_NAMESPACE, "li") if array else []


def append_markup(parent: Any, markup: str, namespaces_by_prefix: dict[str, str]) -> Element:
    """Append the element `markup` to `parent` on a new, indented line, and return it.

    The element declares each prefix of `namespaces_by_prefix` that is unbound or bound differently at `parent`.
    """
    declarations = " ".join(f'xmlns:{prefix}="{namespace}"' for prefix, namespace in namespaces_by_prefix.items())
    with minidom.parseString(f"<holder {declarations}>{markup}</holder>") as fragment:
        element = parent.ownerDocument.importNode(fragment.documentElement.firstChild, True)
    ancestors = list(_iter_ancestors(parent))
    for prefix, namespace in namespaces_by_prefix.items():
        declared_namespaces = (ancestor.getAttribute(f"xmlns:{prefix}") for ancestor in ancestors)
        if next(filter(None, declared_namespaces), None) != namespace:
            element.setAttribute(f"xmlns:{prefix}", namespace)
    indent = "\n" + " " * len(ancestors)
    for descendant in [element, *element.getElementsByTagName("*")]:
        for node in descendant.childNodes:
            if node.nodeType == Node.TEXT_NODE and node.data.isspace():
                node.data = node.data.replace("\n", indent)
    if parent.lastChild is None or parent.lastChild.nodeType != Node.TEXT_NODE:
        parent.appendChild(parent.ownerDocument.createTextNode(indent[:-1]))
    parent.insertBefore(parent.ownerDocument.createTextNode(indent), parent.lastChild)
    return parent.insertBefore(element, parent.lastChild)


def append_description(root: Element) -> Element:
    """Append an empty rdf:Description to the rdf:RDF element `root`, and return it."""
    about = quoteattr(get_field_text(root, RDF_NAMESPACE, "about"))  # all descriptions must agree on it
    return append_markup(root, f"<rdf:Description rdf:about={about}/>", {"rdf": RDF_NAMESPACE})


def remove_field(struct: Element, namespace: str, name: str) -> None:
    """Remove the field `name` from `struct`, whether it is an element or an attribute."""
    for container in _get_field_containers(struct):
        for field in _find_children(container, namespace, name):
            remove_element(field)
        if container.hasAttributeNS(namespace, name):
            container.removeAttributeNS(namespace, name)


def remove_element(element: Any) -> None:
    """Remove `element` and the whitespace before it from its parent."""
    previous_node = element.previousSibling
    if previous_node is not None and previous_node.nodeType == Node.TEXT_NODE and previous_node.data.isspace():
        element.parentNode.removeChild(previous_node)
    element.parentNode.removeChild(element).unlink()


def to_bytes(document: Document) -> bytes:
    """Serialize `document` as UTF-8, preserving line breaks in attributes, which `toxml` would lose."""
    return "".join(f"{_serialize_node(node)}\n" for node in document.childNodes).encode()


def _serialize_node(node: Any) -> str:
    if node.nodeType == Node.TEXT_NODE:
        return escape(node.data, {"\r": "&#13;"})
    if node.nodeType != Node.ELEMENT_NODE:
        return node.toxml()
    start_tag = " ".join([node.tagName, *(f"{name}={quoteattr(value)}" for name, value in node.attributes.items())])
    content = "".join(map(_serialize_node, node.childNodes))
    return f"<{start_tag}>{content}</{node.tagName}>" if content else f"<{start_tag}/>"


def _get_child_elements(element: Element) -> list[Element]:
    return [child for child in element.childNodes if isinstance(child, Element)]


def _find_children(element: Element, namespace: str, name: str) -> list[Element]:
    return [
        child for child in _get_child_elements(element) if (child.namespaceURI, child.localName) == (namespace, name)
    ]


def _get_field_containers(struct: Element | None) -> list[Element]:
    return [struct, *_find_children(struct, RDF_NAMESPACE, "Description")] if struct else []


def _iter_ancestors(node: Any) -> Iterator[Element]:
    while isinstance(node, Element):
        yield node
        node = node.parentNode
