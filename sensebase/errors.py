"""The exceptions that a user can act on, which `messages` defines."""

from sensebase.messages import InputError as InputError
from sensebase.messages import ModelError as ModelError
from sensebase.messages import QueryError as QueryError
from sensebase.messages import SensebaseError as SensebaseError
from sensebase.messages import StoreError as StoreError
from sensebase.messages import check_choice as check_choice
from sensebase.messages import check_count as check_count
